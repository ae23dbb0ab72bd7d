-- One row, for a message: the first forecast at $horizon, of a symbol that has actuals if there is
-- one, and the actual nearest to it. `waiting` says that its symbol's actuals have not reached it yet.
with forecast as (
    select symbol, time, aim
    from issues
    where horizon = $horizon
    order by symbol in (select symbol from actual_points) desc, time, symbol
    limit 1
),

own as (select max(time) as last_time from actual_points semi join forecast using (symbol))

select
    forecast.symbol, forecast.time, aim, points.symbol, points.time, last_time,
    coalesce(last_time < aim, (
        select count(*) < steps($horizon)
        from actual_points as later
        where later.symbol = forecast.symbol and later.time > forecast.time
    )) as waiting
from forecast, own, actual_points as points
order by
    points.symbol = forecast.symbol desc,
    abs(epoch(points.time) - epoch(coalesce(aim, forecast.time))),
    points.symbol
limit 1
