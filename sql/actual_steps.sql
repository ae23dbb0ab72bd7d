-- One row for each forecast that counts steps on its symbol's actuals, with the time of the actual
-- that it is for. A missing actual leaves a forecast without an outcome, and moves no other.
with series as materialized (from actual_spacing),

positioned as materialized (
    select
        symbol, time,
        if(points.daily, day, local_time(time, utc_offset)) as on_date,
        if(monthly, 12 * year(day) + month(day), epoch_us(if(series.daily, day, time))) as position,
        week_position(epoch_us(on_date)) as in_week
    from actual_points as points
    join series using (symbol)
),

-- A forecast counts from the latest actual by its time. One before them all counts back from the first.
places as (
    with both_calendars as not materialized (
        select symbol, true as by_day, on_date as place, position, in_week from positioned
        union all
        select symbol, false, time, position, in_week
        from positioned
        semi join (from series where not dated) using (symbol)
    )
    select *, place as since from both_calendars
    union all
    select symbol, by_day, min(place), min(position), arg_min(in_week, place), timestamp '-infinity'
    from both_calendars
    group by symbol, by_day
),

counting as (
    select
        horizon, symbol, time, step, even, monthly, isodow(day) as weekday,
        issues.dated or series.dated as by_day,
        if(issues.dated or series.dated, day, time) as place
    from issues
    join series using (symbol)
    where aim is null
),

-- The step at which each forecast was issued, whether or not it has an actual. A month's last
-- working day may be three days before its end.
started as materialized (
    select
        horizon, counting.symbol, time, step, even, weekday,
        date_diff('month', places.place, counting.place) as months,
        case
            when not monthly then epoch_us(counting.place) - epoch_us(places.place)
            when counting.place + interval 3 days < places.place + to_months(months) then months - 1
            else months
        end as elapsed,
        elapsed - (elapsed % step + step) % step as passed,
        position + passed as start,
        week_position(in_week + passed) as in_week
    from counting
    asof join places
        on counting.symbol = places.symbol and counting.by_day = places.by_day
        and counting.place >= places.since
),

-- With breaks, the steps are the actuals' own, and those at a usual time of the week on which the
-- log has a forecast. Before the first actual, they go back only as far as the log has every one.
broken as materialized (from positioned semi join (from series where even is not true) using (symbol)),

usual_times as materialized (select distinct symbol, in_week from broken),

logged_steps as materialized (
    select distinct horizon, symbol, start as position
    from started
    semi join usual_times using (symbol, in_week)
),

horizons as materialized (select distinct horizon from started),

earliest as (
    select symbol, min(position) as first, arg_min(in_week, position) as first_in_week
    from broken
    group by symbol
),

lead_in as (
    select
        horizon, symbol, first - back * step as position,
        week_position(first_in_week - back * step) as in_week,
        back > 7 * steps(horizon) as is_last
    from earliest
    join series using (symbol)
    cross join (
        select horizon, unnest(generate_series(1, 7 * abs(steps(horizon)) + 1)) as back from horizons
    )
),

unlogged as (
    select horizon, symbol, max(position) as position
    from lead_in
    where is_last or (
        (symbol, in_week) in (from usual_times)
        and (horizon, symbol, position) not in (from logged_steps)
    )
    group by horizon, symbol
),

own_steps as (
    select
        horizon, symbol, position,
        lead(position, steps(horizon)) over (partition by horizon, symbol order by position) as target
    from (
        select horizon, symbol, position from broken, horizons
        union
        select logged_steps.*
        from logged_steps
        join unlogged using (horizon, symbol)
        where logged_steps.position > unlogged.position
    )
),

targets as (
    select horizon, symbol, time, start + step * (steps(horizon) + case
        when getvariable('calendar') = 'weekdays'  -- from the latest weekday, and over the weekends
        then least(5 - weekday, 0) + 2 * floor((least(weekday, 5) - 1 + steps(horizon)) / 5)::int
        else 0
    end) as position
    from started
    where even
    union all
    select started.horizon, started.symbol, time, target
    from (from started where even is not true) as started
    asof join own_steps
        on started.horizon = own_steps.horizon and started.symbol = own_steps.symbol
        and start >= own_steps.position
)

select horizon, symbol, targets.time, positioned.time as actual_time
from targets
join positioned using (symbol, position)
