-- One row for each forecast of some horizons of a model, as it stood after a batch. Here and in
-- the relations that follow, `horizon` is a place in the list `horizons`, counted from 1.
select
    place as horizon,
    symbol, time, prediction, lower, upper, outcome, outcome_time, regime, scale, label,
    probabilities, quantiles, target_time, utc_offset, target_offset, feature_numbers,
    feature_categories, band_version, slices, file, line, batch
from forecast_revisions
join unnest(getvariable('horizons')) with ordinality as chosen (name, place) on horizon = name
where model = getvariable('model')
    and time >= getvariable('since')
    and batch <= getvariable('batch')
    and (replaced_by is null or replaced_by > getvariable('batch'))
