-- One row for each forecast whose horizon is a number of steps: when it is due on its symbol's own
-- calendar, and the prices at both ends. The calendar is the prices' if there are any, else the log's.
with price_calendar as materialized (
    select
        symbol, time, price,
        lead(time, getvariable('steps')) over own as end_time,
        lead(price, getvariable('steps')) over own as end_price
    from prices
    window own as (partition by symbol order by time)
),

-- Most forecasts carry the very time of a price, and this join is far cheaper than the next.
on_a_price as materialized (
    select forecasts.*, end_time + getvariable('price_delay') as due, price, end_price
    from forecasts
    left join price_calendar using (symbol, time)
),

unplaced as not materialized (
    select * exclude (due, price, end_price), symbol in (select symbol from prices) as priced
    from on_a_price
    where price is null
),

between_prices as materialized (
    select loose.* exclude (priced), end_time + getvariable('price_delay') as due, price, end_price
    from (from unplaced where priced) as loose
    asof left join (
        from price_calendar where symbol in (select symbol from unplaced)
    ) as earlier on loose.symbol = earlier.symbol and loose.time >= earlier.time
),

unpriced as (
    select * exclude (priced) from unplaced where not priced
    union all
    select * exclude (due, price, end_price) from between_prices where price is null
)

select * from on_a_price where price is not null
union all
select * from between_prices where price is not null
union all
select *, lead(time, getvariable('steps')) over (partition by symbol order by time), null, null
from unpriced
