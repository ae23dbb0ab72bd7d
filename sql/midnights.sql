-- One row for each forecast, with whether each of its times is at midnight, as a plain date is.
select
    *,
    not (getvariable('timed_forecasts') and has_clock(time, utc_offset)) as dated,
    is_midnight(local_time(target_time, target_offset)) as target_dated,
    is_midnight(outcome_time) as outcome_dated
from forecasts
