-- One row for each price that was known at $as_of, under the time at which it became known.
-- A daily close with only its date is known to forecasts with a time of day once that day is over.
-- The variable `dated` says whether the forecasts have plain dates, and is null if only some do.
with final as not materialized (
    select symbol, time, true as dated, price, file, line, batch from dated_prices
    union all
    select symbol, time, dated, price, file, line, batch from timed_prices where settled = time
),

-- The moments at which a symbol's forecasts, or the stream's, change between dates and times.
own_habit as (
    select symbol, time, dated
    from issues
    qualify dated is distinct from lag(dated) over (partition by symbol order by time)
),

stream_habit as (
    select if(time = min(time) over (), '-infinity', time) as time, dated
    from (select time, bool_and(dated) as dated from issues group by time)
    qualify dated is distinct from lag(dated) over (order by time)
),

delayed as (
    select
        final.* replace (
            known_to(coalesce(own_habit.dated, stream_habit.dated), final.time, final.dated) as time
        ),
        final.time as stamp
    from final
    asof left join own_habit using (symbol, time)
    asof left join stream_habit on final.time >= stream_habit.time
)

select symbol, known_to(getvariable('dated'), time, dated) as time, price, file, line, batch
from final
where getvariable('dated') is not null and known_to(getvariable('dated'), time, dated) <= $as_of
union all
select symbol, time, price, file, line, batch
from delayed
where getvariable('dated') is null and time <= $as_of
qualify stamp = max(stamp) over (partition by symbol, time)
