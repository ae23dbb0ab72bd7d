-- Adds the staged forecasts that are new or changed, and marks the revisions that they replace.
insert into forecast_revisions by name
select getvariable('batch') as batch, staged.*
from staged
anti join (
    from forecast_revisions where replaced_by is null and time >= getvariable('since')
) as stored
    on staged.model = stored.model
    and staged.horizon = stored.horizon
    and staged.symbol = stored.symbol
    and staged.time = stored.time
    and staged.prediction is not distinct from stored.prediction
    and staged.lower is not distinct from stored.lower
    and staged.upper is not distinct from stored.upper
    and staged.outcome is not distinct from stored.outcome
    and staged.outcome_time is not distinct from stored.outcome_time
    and staged.regime is not distinct from stored.regime
    and staged.scale is not distinct from stored.scale
    and staged.label is not distinct from stored.label
    and staged.probabilities is not distinct from stored.probabilities
    and staged.quantiles is not distinct from stored.quantiles
    and staged.target_time is not distinct from stored.target_time
    and staged.utc_offset is not distinct from stored.utc_offset
    and staged.target_offset is not distinct from stored.target_offset
    and staged.feature_numbers is not distinct from stored.feature_numbers
    and staged.feature_categories is not distinct from stored.feature_categories
    and staged.band_version is not distinct from stored.band_version
    and staged.slices is not distinct from stored.slices
order by staged.time;

update forecast_revisions as stored
set replaced_by = fresh.batch
from forecast_revisions as fresh
where fresh.batch = getvariable('batch')
    and stored.batch < getvariable('batch')
    and stored.replaced_by is null
    and stored.time >= getvariable('since')
    and (stored.model, stored.horizon, stored.symbol, stored.time)
        = (fresh.model, fresh.horizon, fresh.symbol, fresh.time);
