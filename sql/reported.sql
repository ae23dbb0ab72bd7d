-- One row for each forecast whose symbol has actuals:
--   actual_time  the time of the actual that it is for, if there is one, be it known yet or not
--   measured     when the time that it measures has passed
--   released     when the actual first came out, and `actual` its value, if that was by `as_of`
--   usual_lag    how long the symbol's newest actual took to come out
-- With `revised` the value is the latest vintage by then, and else the first.
with wanted as materialized (
    select
        * exclude (utc_offset),
        aim_dated or (target_time is null and is_midnight(aim - (time - day))) as whole_days,
        if(
            target_time is null, dated,
            aim_dated and target_offset is null and (dated or utc_offset is not null)
        ) as on_local_clock
    from issues
    semi join actual_points using (symbol)
),

-- A date, or a duration of whole days, finds the one actual of its day. Other times must agree,
-- on the actuals' local clock if they were counted from a date.
matches as materialized (
    select horizon, symbol, wanted.time, points.time as actual_time
    from wanted
    join actual_points as points using (symbol)
    where points.daily and whole_days and points.day = aim_day
    union all
    select horizon, symbol, wanted.time, points.time
    from wanted
    join actual_points as points using (symbol)
    where not points.daily and on_local_clock and local_time(points.time, utc_offset) = aim
    union all
    select horizon, symbol, wanted.time, points.time
    from wanted
    join actual_points as points using (symbol)
    where not points.dated and not on_local_clock and points.time = aim
    union all
    from actual_steps
),

matched as materialized (
    select
        horizon, wanted.symbol, wanted.time, wanted.dated, stated, actual_time,
        points.dated as actual_dated,
        greatest(
            if(aim_dated and not points.daily, aim, aim_end),
            known_to(wanted.dated, points.settled, points.dated)
        ) as measured
    from wanted
    left join (
        select horizon, symbol, time, max(actual_time) as actual_time from matches group by all
    ) using (horizon, symbol, time)
    left join actual_points as points on wanted.symbol = points.symbol and actual_time = points.time
),

report_dates as (
    select symbol, bool_and(is_midnight(known_at)) as always from actuals group by symbol
),

vintages as (
    select
        horizon, matched.symbol, matched.time, value, file, line, batch, known_at,
        greatest(
            measured,
            stated,
            known_to(dated, known_at, is_midnight(known_at) and (actual_dated or report_dates.always))
        ) as known
    from matched
    join actuals on matched.symbol = actuals.symbol and actual_time = actuals.time
    join report_dates on matched.symbol = report_dates.symbol
),

-- What had come out before a nowcast was issued is not its outcome.
releases as (
    select
        horizon, symbol, time,
        min(known) as released,
        unnest(arg_max({value: value, file: file, line: line, batch: batch}, (
            if(getvariable('revised'), 1, -1) * epoch_us(known), coalesce(known_at, '-infinity')
        )))
    from vintages
    where known > time and known <= getvariable('as_of')
    group by horizon, symbol, time
),

lags as (
    select symbol, arg_max(lag, time) as lag
    from (
        select symbol, time, greatest(min(known_at), time) - time as lag
        from actuals
        where known_at <= getvariable('as_of')
        group by symbol, time
    )
    group by symbol
)

select
    horizon, symbol, time, actual_time, measured, released, value as actual,
    file as actual_file, line as actual_line, batch as actual_batch,
    coalesce(lag, interval 0 days) as usual_lag
from matched
left join releases using (horizon, symbol, time)
left join lags using (symbol)
