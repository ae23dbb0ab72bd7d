-- The first symbol, if any, whose daily stamps look like midnights of a zone further east, and that
-- the other side of the join stamps in another way. Tokyo's Monday is 15:00 UTC on Sunday, but
-- 15:00 UTC could as well be a close, and the wrong reading moves every outcome by a day.
with sides as materialized (
    select 'forecasts' as kind, horizon, symbol, time, utc_offset from forecasts
    union all
    select 'prices', 0, symbol, time, utc_offset from timed_prices where daily
    union all
    select 'actuals', 0, symbol, time, utc_offset from timed_actuals where daily
),

daily as (
    select kind, horizon, symbol
    from sides
    group by all
    having count(*) <= 1.1 * count(distinct local_day(time, utc_offset)) + 1
),

-- Midnights show by a week that runs from Sunday to Thursday, or by their hour.
eastern as (
    select kind, horizon, symbol, time::time as clock, min(time) as first_time
    from sides
    semi join daily using (kind, horizon, symbol)
    where (utc_offset = interval 0 days or (utc_offset < interval 0 days and kind <> 'forecasts'))
        and hour(time) >= 10 and epoch_us(time) % 900000000 = 0
    group by all
    having count(*) >= 3
        and bool_or(dayname(local_time(time, utc_offset)) = 'Sunday')
        and (
            (count(*) >= 5 and not bool_or(dayname(local_time(time, utc_offset)) = 'Friday'))
            or (bool_and(utc_offset = interval 0 days)
                and clock in ('15:00', '16:00', '18:30', '22:00', '23:00'))
        )
),

others as not materialized (
    select true as is_log, horizon, symbol, time from forecasts
    union all
    select false, 0, symbol, time from prices
    union all
    select false, 0, symbol, time from actuals
)

select kind, symbol, first_time
from eastern
join others using (symbol)
where is_log = (kind <> 'forecasts')
group by kind, symbol, clock, first_time, eastern.horizon, others.horizon
having if(
    kind = 'forecasts',
    avg(is_midnight(time)::integer) > 0.5,
    min(abs(hour(time) - hour(clock))) > 1
)
order by eastern.horizon + others.horizon, kind, symbol, first_time
limit 1
