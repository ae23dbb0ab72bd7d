-- One row for each forecast issued by $as_of, with its outcome only if that was known by then.
-- Every fit, check and backtest takes its rows from this relation.
with issued as materialized (
    select
        * replace (coalesce(outcome_time, due) as outcome_time),
        case $target
            when 'return' then end_price / price - 1
            when 'log_return' then try(ln(end_price / price))
            when 'price' then end_price
        end as from_prices
    from due
    where time <= $as_of
),

-- A symbol that has left has no calendar for its last forecasts. They fall due once the stream has
-- gone on for twice the horizon and five more steps, at the slower of its pace and the symbol's.
stream_calendar as (
    select time, lead(time, 2 * getvariable('steps') + 5) over (order by time) as later
    from (select distinct time from issued)
),

undated as (select symbol, time from issued where outcome_time is null),

pace as (
    select symbol, (epoch(max(time)) - epoch(min(time))) / greatest(count(*) - 1, 1) as seconds
    from issued
    group by symbol
),

departed as (
    select undated.symbol, undated.time, reached.time as outcome_time
    from undated
    join stream_calendar using (time)
    join pace using (symbol)
    asof join stream_calendar as reached on reached.time >= greatest(
        stream_calendar.later, undated.time + to_seconds(2 * getvariable('steps') * pace.seconds)
    )
    where stream_calendar.later is not null
),

-- Prices fill in for missing outcomes only until the log's own show that they measure something else.
disagreement as (
    select min(outcome_time) as since
    from (
        select outcome_time
        from issued
        where outcome is not null and from_prices is not null
        group by outcome_time
        having avg((abs(outcome - from_prices) > 0.01 + 0.25 * abs(from_prices))::integer) > 0.5
    )
),

-- With no date at all, a forecast matures only for a caller that asks about the end of time.
dated as (
    select
        issued.* replace (coalesce(issued.outcome_time, departed.outcome_time) as outcome_time),
        coalesce(issued.outcome_time, departed.outcome_time, '9999-12-31') <= $as_of as matured,
        case
            when issued.label is null and issued.outcome is null
                and issued.outcome_time < coalesce(disagreement.since, 'infinity')
            then from_prices
        end as derived
    from issued
    left join departed using (symbol, time)
    cross join disagreement
)

select
    symbol, time, prediction, lower, upper,
    case when matured then coalesce(outcome, derived) end as outcome,
    case when matured then outcome_time end as outcome_time,
    regime, scale,
    case when matured then label end as label,
    probabilities,
    matured and derived is not null as derived,
    matured and outcome_time is not null
        and outcome is null and derived is null and label is null as overdue,
    file, line, batch
from dated
