-- One row for each forecast whose horizon is a duration: when it is due, and the prices at both
-- ends. The end price is the last one by then, once that is later than the start price.
with started as (
    select
        forecasts.*, forecasts.time + getvariable('duration') as due,
        prices.time as start_time, prices.price
    from forecasts
    asof left join prices on forecasts.symbol = prices.symbol and forecasts.time >= prices.time
),

-- Until prices reach the due time, a later one may still be on its way.
priced_until as (select symbol, max(time) as time from prices group by symbol)

select
    started.* exclude (start_time) replace (
        greatest(started.due, prices.time + getvariable('price_delay')) as due
    ),
    case
        when prices.time > started.start_time and priced_until.time >= started.due then prices.price
    end as end_price
from started
asof left join prices on started.symbol = prices.symbol and started.due >= prices.time
left join priced_until on started.symbol = priced_until.symbol
