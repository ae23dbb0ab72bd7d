-- A part of sql/known.sql. One row for each forecast in `issued` whose outcome prices may not give:
-- they do not fill in while most of a symbol's logged outcomes show that they measure something else.
with fillable as not materialized (
    select horizon, symbol, time, outcome_time from issued where not logged and from_prices is not null
),

disagreement as materialized (
    select
        horizon, symbol,
        greatest(outcome_time, priced) as since,
        avg((abs(outcome - from_prices) > 0.01 + 0.25 * abs(from_prices))::integer)
            over (partition by horizon, symbol order by since) as share
    from issued
    where outcome is not null and from_prices is not null
        and symbol in (select distinct symbol from fillable)
)

select fillable.horizon, fillable.symbol, fillable.time
from (from fillable where symbol in (select distinct symbol from disagreement)) as fillable
asof join disagreement
    on fillable.horizon = disagreement.horizon and fillable.symbol = disagreement.symbol
    and fillable.outcome_time >= disagreement.since
where share > 0.5
