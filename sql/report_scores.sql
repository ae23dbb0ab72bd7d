-- One row for each scored forecast of a stream and level from $since to $until: those that were
-- $served, across fresh starts, or else those of the latest warm-up.
with kept as (
    select checkpoint, origin = arg_max(origin, checkpoint) over () as latest
    from checkpoints
    where current and model = $model and horizon = $horizon
)

select symbol, time, scored_at, regime, lower, upper, outcome, band_lower, band_upper
from scores
where model = $model and horizon = $horizon and coverage = $coverage
    and scored_at between $since and $until
    and if($served, live, kind = 'warm-up' and checkpoint in (select checkpoint from kept where latest))
