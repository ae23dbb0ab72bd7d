-- One row for each forecast whose horizon is a number of steps: when it is due on its symbol's own
-- calendar, and the prices at both ends. The calendar is the prices' if there are any, else the log's.
with price_calendar as (
    select
        symbol, time, price,
        lead(time, getvariable('steps')) over own + getvariable('price_delay') as due,
        lead(price, getvariable('steps')) over own as end_price
    from prices
    window own as (partition by symbol order by time)
),

placed as materialized (
    select forecasts.*, price_calendar.due, price_calendar.price, price_calendar.end_price
    from forecasts
    asof left join price_calendar
        on forecasts.symbol = price_calendar.symbol and forecasts.time >= price_calendar.time
)

select * from placed where price is not null
union all
select * replace (lead(time, getvariable('steps')) over (partition by symbol order by time) as due)
from placed
where price is null
