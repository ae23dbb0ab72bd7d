-- One row for each forecast that counts steps on its symbol's actuals, with the time of the actual
-- that it is for. A missing actual leaves a forecast without an outcome, and moves no other.
with spaced as (
    select
        *,
        bool_and(daily) over (partition by symbol) as all_daily,
        date_diff('day', lag(day) over (partition by symbol order by time), day) as days
    from actual_points
),

-- A position counts months in a monthly, quarterly or yearly series, and else microseconds.
positioned as materialized (
    select
        symbol, time, day, dated,
        if(daily, day, local_time(time, utc_offset)) as on_date,
        (min(days) over own >= 25 and bool_or(days % 28 <> 0) over own) is true as monthly,
        case
            when monthly then 12 * year(day) + month(day)
            else epoch_us(if(all_daily, day, time))
        end as position,
        epoch_us(if(all_daily, day, local_time(time, utc_offset))) % 604800000000 as in_week
    from spaced
    window own as (partition by symbol)
),

-- An even series has a step at every multiple of its shortest gap. One with breaks, such as
-- weekends or closing hours, does not. A declared calendar overrules both.
series as materialized (
    select
        symbol,
        bool_and(dated) as dated,
        case
            when getvariable('calendar') is null then coalesce(min(gap), 1)
            when bool_or(monthly) then getvariable('step_months')
            else epoch_us(getvariable('step_length'))
        end as step,
        getvariable('calendar') is not null or (
            list_reduce(list(distinct coalesce(gap, 0)), lambda a, b: gcd(a, b)) = step
            and 2 * count(*) > (max(position) - min(position)) / step
            and (bool_or(monthly) or count(distinct in_week) >= 604800000000 / step)
        ) as even
    from (
        select *, nullif(position - lag(position) over (partition by symbol order by time), 0) as gap
        from positioned
    )
    group by symbol
),

places as (
    select symbol, true as by_day, on_date as place, monthly, position, in_week from positioned
    union all
    select symbol, false, time, monthly, position, in_week from positioned
),

counting as (
    select
        symbol, time, step, even, isodow(day) as weekday,
        issues.dated or series.dated as by_day,
        if(issues.dated or series.dated, day, time) as place
    from issues
    join series using (symbol)
    where aim is null
),

-- The step at which each forecast was issued, whether or not it has an actual.
started as materialized (
    select
        symbol, time, step, even, weekday,
        step * (
            if(monthly, date_sub('month', places.place, counting.place),
                epoch_us(counting.place) - epoch_us(places.place)) // step
        ) as passed,
        position + passed as start,
        (in_week + passed) % 604800000000 as in_week
    from counting
    asof join places using (symbol, by_day, place)
),

-- With breaks, the steps are the actuals' own, and those at a usual time of the week on which the
-- log has a forecast.
own_steps as (
    select
        symbol, position,
        lead(position, getvariable('steps')) over (partition by symbol order by position) as target
    from (
        select symbol, position from positioned
        union
        select symbol, start from started semi join positioned using (symbol, in_week)
    )
    semi join (from series where even is not true) using (symbol)
),

targets as (
    select symbol, time, start + step * (getvariable('steps') + case
        when getvariable('calendar') = 'weekdays'  -- from the latest weekday, and over the weekends
        then least(5 - weekday, 0) + 2 * floor((least(weekday, 5) - 1 + getvariable('steps')) / 5)::int
        else 0
    end) as position
    from started
    where even
    union all
    select started.symbol, time, target
    from started
    asof join own_steps on started.symbol = own_steps.symbol and start >= own_steps.position
)

select symbol, targets.time, positioned.time as actual_time
from targets
join positioned using (symbol, position)
