-- One row for each horizon of a model and date with a served score, from $since to $until: how many
-- outcomes there were, and how many of them each band covered. Raw and policy bands may be missing.
select
    horizon, scored_at, min(time) as time, count(*) as outcomes,
    count(*) filter (outcome < band_lower) as below,
    count(*) filter (outcome > band_upper) as above,
    count(*) filter (outcome in (band_lower, band_upper)) as tied,
    count(lower) as with_raw,
    count(*) filter (outcome between lower and upper) as raw,
    count(policy_lower) as with_policy,
    count(*) filter (policy_outcome between policy_lower and policy_upper) as policy
from scores
where live and model = $model and coverage = $coverage and scored_at between $since and $until
group by all
