-- One row for each matured forecast and coverage level. `live` rows are the record of what was
-- served. The others hold the policy's own band: `reconstructed` where no version served the
-- forecast, and `warm-up` before a stream's first version.
create or replace view scores as
with served as not materialized (
    from served_scores where replaced_by is null and band_lower is not null
)

select
    policy.checkpoint, policy.origin, model, horizon, coverage, symbol, time, served.scored_at,
    true as live, coalesce(served.regime, policy.regime) as regime, served.prediction,
    served.lower, served.upper, served.outcome, served.band_lower, served.band_upper, version,
    'served' as kind, policy.band_lower as policy_lower, policy.band_upper as policy_upper,
    policy.outcome as policy_outcome, target_clock, suspect, slices
from served
left join (from replayed_scores where not warm_up) as policy
    using (model, horizon, coverage, symbol, time)
union all by name
select
    * exclude (warm_up), false as live, if(warm_up, 'warm-up', 'reconstructed') as kind,
    band_lower as policy_lower, band_upper as policy_upper, outcome as policy_outcome,
    false as suspect
from (
    from replayed_scores where warm_up
    union all
    from (from replayed_scores where not warm_up)
    anti join served using (model, horizon, coverage, symbol, time)
);

-- One row for each stream, coverage level, date and regime (null for all regimes together): the
-- mean share of served bands that covered, over the dates of `monitor.window`.
create or replace view rolling_coverage as
with dated as materialized (
    select *, dense_rank() over (partition by model, horizon order by scored_at) as date
    from scores
    where live
),

daily as (
    select
        model, horizon, coverage, scored_at, date, regime,
        avg((outcome < band_lower)::integer) as below, avg((outcome > band_upper)::integer) as above
    from dated
    group by model, horizon, coverage, scored_at, date, grouping sets ((), (regime))
    having grouping(regime) = 1 or regime is not null
),

windows as (
    select model, horizon, arg_max(policy ->> '$.monitor.window', checkpoint)::integer as length
    from checkpoints
    group by all
)

select
    model, horizon, coverage, scored_at as as_of, regime, (count(*) over recent)::integer as dates,
    1 - avg(below + above) over recent as covered,
    avg(below) over recent as below,
    avg(above) over recent as above
from daily
join windows using (model, horizon)
window recent as (
    partition by model, horizon, coverage, regime order by date range length - 1 preceding
);
