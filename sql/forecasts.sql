-- One row for each forecast of one stream, as it stood after a batch.
select
    symbol, time, prediction, lower, upper, outcome, outcome_time, regime, scale, label,
    probabilities, quantiles, target_time, utc_offset, target_offset, feature_numbers,
    feature_categories, band_version, slices, file, line, batch
from forecast_revisions
where model = getvariable('model')
    and horizon = getvariable('horizon')
    and time >= getvariable('since')
    and batch <= getvariable('batch')
    and (replaced_by is null or replaced_by > getvariable('batch'))
