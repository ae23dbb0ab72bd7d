-- One row for each forecast that counts steps: when it is due on its symbol's own calendar, and the
-- prices at both ends. The calendar is the prices' if there are any, else the log's.
with counting as not materialized (
    select * exclude (aim, aim_end, end_by_day, end_place) from lookups where aim is null
),

steps as materialized (
    select
        horizon, symbol, by_day, place, price, close,
        lead(settled, steps(horizon)) over own as end_time,
        getvariable('timed_forecasts') and lead(dated, steps(horizon)) over own as end_dated,
        lead(price, steps(horizon)) over own as end_price
    from price_calendars, (select generate_subscripts(getvariable('steps'), 1)::integer as horizon)
    window own as (partition by horizon, symbol, calendar(by_day) order by time)
),

-- Most forecasts carry the very time of a price, and this join is far cheaper than the next.
on_a_price as materialized (
    select counting.*, known_to(dated, end_time, end_dated) as due, price, close, end_price
    from counting
    left join steps
        on counting.horizon = steps.horizon
        and counting.symbol = steps.symbol
        and calendar(counting.by_day) = calendar(steps.by_day)
        and counting.place = steps.place
),

unplaced as materialized (
    select * exclude (due, price, close, end_price), symbol in (select symbol from prices) as quoted
    from on_a_price
    where price is null
),

between_prices as materialized (
    select loose.*, known_to(dated, end_time, end_dated) as due, price, close, end_price
    from (select * exclude (quoted) from unplaced where quoted) as loose
    asof left join (from steps semi join unplaced using (symbol)) as earlier
        using (horizon, symbol, by_day, place)
),

unpriced as (
    select * exclude (quoted) from unplaced where not quoted
    union all
    select * exclude (due, price, close, end_price) from between_prices where price is null
)

select * exclude (by_day, place, dated), false as aimed, null::timestamp as priced
from (
    from on_a_price where price is not null
    union all
    from between_prices where price is not null
    union all by name
    select *, lead(time, steps(horizon)) over (partition by horizon, symbol order by time) as due
    from unpriced
)
