-- Takes staged rows back out: one model's forecasts, or everything if no model is named.
create or replace temporary view staged_batches as select batch from batches where not accepted;

update forecast_revisions set replaced_by = null
where replaced_by in (from staged_batches) and model = coalesce(getvariable('only_model'), model);

delete from forecast_revisions
where batch in (from staged_batches) and model = coalesce(getvariable('only_model'), model);

update price_revisions set replaced_by = null
where replaced_by in (from staged_batches) and getvariable('only_model') is null;

delete from price_revisions where batch in (from staged_batches) and getvariable('only_model') is null;

update actual_revisions set replaced_by = null
where replaced_by in (from staged_batches) and getvariable('only_model') is null;

delete from actual_revisions where batch in (from staged_batches) and getvariable('only_model') is null;

delete from batches where not accepted and getvariable('only_model') is null;
