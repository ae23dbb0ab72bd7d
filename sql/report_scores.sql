-- One row for each scored forecast of a stream and level, on the last $dates dates with an outcome.
-- Live bands count across fresh starts. Of the warm-ups, only the latest counts.
with kept as (
    select checkpoint, origin = arg_max(origin, checkpoint) over () as latest
    from checkpoints
    where current and model = $model and horizon = $horizon
),

chosen as not materialized (
    select symbol, time, scored_at, regime, lower, upper, outcome, band_lower, band_upper
    from scores
    where model = $model and horizon = $horizon and coverage = $coverage
        and if($live, live, kind = 'warm-up' and checkpoint in (select checkpoint from kept where latest))
),

recent as (select distinct scored_at from chosen order by scored_at desc limit $dates)

from chosen where scored_at >= (select min(scored_at) from recent)
