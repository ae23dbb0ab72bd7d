-- One row for each forecast that counts steps on its symbol's actuals, with the time of the actual
-- that it is for. A missing actual leaves a forecast without an outcome, and moves no other.
with spaced as (
    select
        symbol, dated, daily, day, time,
        epoch_us(if(daily, day, local_time(time, utc_offset))) % 604800000000 as in_week,
        lag(day) over own as day_before,
        lag(time) over own as time_before
    from actual_points
    window own as (partition by symbol order by time)
),

-- A position counts months in a monthly, quarterly or yearly series, and else microseconds.
spacing as (
    select
        symbol,
        count(*) as points,
        count(distinct in_week) as times_of_week,
        bool_and(dated) as dated,
        bool_and(daily) as daily,
        list(distinct date_diff('day', day_before, day)) as days,
        (list_min(days) >= 25 and list_any_value(list_filter(days, lambda gap: gap % 28 <> 0)) > 0)
            is true as monthly,
        list_distinct(case
            when monthly then list(distinct date_diff('month', day_before, day))
            when bool_and(daily) then list_transform(days, lambda gap: gap * 86400000000)
            else list(distinct epoch_us(time) - epoch_us(time_before))
        end) as gaps,
        if(monthly, date_diff('month', min(day), max(day)), epoch_us(max(time) - min(time))) as span
    from spaced
    group by symbol
),

-- An even series has a step at every multiple of its shortest gap. One with breaks, such as
-- weekends or closing hours, does not. A declared calendar overrules both.
series as materialized (
    select
        symbol, dated, daily, monthly,
        case
            when getvariable('calendar') is null then greatest(list_min(gaps), 1)
            when monthly then getvariable('step_months')
            else epoch_us(getvariable('step_length'))
        end as step,
        getvariable('calendar') is not null or (
            list_reduce(gaps || [0], lambda one, other: gcd(one, other)) = step
            and 2 * points > span / step
            and (monthly or times_of_week >= 604800000000 / step)
        ) as even
    from spacing
),

positioned as materialized (
    select
        symbol, time, monthly,
        if(points.daily, day, local_time(time, utc_offset)) as on_date,
        if(monthly, 12 * year(day) + month(day), epoch_us(if(series.daily, day, time))) as position,
        epoch_us(on_date) % 604800000000 as in_week
    from actual_points as points
    join series using (symbol)
),

places as (
    select symbol, true as by_day, on_date as place, monthly, position, in_week from positioned
    union all
    select symbol, false, time, monthly, position, in_week
    from positioned
    semi join (from series where not dated) using (symbol)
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
        select symbol, start from started semi join (select distinct symbol, in_week from positioned)
            using (symbol, in_week)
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
    from (from started where even is not true) as started
    asof join own_steps on started.symbol = own_steps.symbol and start >= own_steps.position
)

select symbol, targets.time, positioned.time as actual_time
from targets
join positioned using (symbol, position)
