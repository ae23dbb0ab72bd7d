-- One row for each forecast of a model and symbol, on its last $issues times of issue by $as_of.
select
    horizon, time, prediction, lower, upper, scale, regime, quantiles, feature_numbers,
    feature_categories,
    time + coalesce(utc_offset, interval 0 days) as clock,
    target_time + coalesce(target_offset, interval 0 days) as target_clock
from forecast_revisions
where model = $model and symbol = $symbol and time <= $as_of and replaced_by is null
qualify dense_rank() over (order by time desc) <= $issues
