-- One row for each scored forecast of $model that a version gave a band, as it was logged, with that
-- version and its outcome. $symbol and $horizon narrow them, unless they are null.
with served as (
    select distinct model, horizon, symbol, time, revision as batch, version, scored_at, outcome
    from served_scores
    where replaced_by is null and band_lower is not null and model = $model
        and symbol = coalesce($symbol, symbol) and horizon = coalesce($horizon, horizon)
        and time between $since and $until
)

select
    logged.* replace (
        epoch_us(utc_offset) as utc_offset,
        epoch_us(target_offset) as target_offset,
        served.outcome as outcome,
        served.scored_at as outcome_time
    ),
    served.version,
    false as derived
from forecast_revisions as logged
join served using (model, horizon, symbol, time, batch)
where probabilities is null
