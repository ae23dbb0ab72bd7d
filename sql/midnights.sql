-- One row for each forecast, with whether its issue and its target are at midnight, as a plain date is.
-- On a calendar of hours or minutes, a target's midnight is one of its steps.
select
    *,
    not (getvariable('timed_forecasts') and has_clock(time, utc_offset)) as dated,
    is_midnight(local_time(target_time, target_offset))
        and (target_time is null or not getvariable('intraday')) as target_dated
from forecasts
