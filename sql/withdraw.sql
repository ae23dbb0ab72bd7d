-- Takes staged rows back out: one stream's forecasts, or everything if no stream is named.
create or replace temporary view staged_batches as select batch from batches where not accepted;

update forecast_revisions set replaced_by = null
where replaced_by in (from staged_batches)
    and (getvariable('only_stream') is null or [model, horizon] = getvariable('only_stream'));

delete from forecast_revisions
where batch in (from staged_batches)
    and (getvariable('only_stream') is null or [model, horizon] = getvariable('only_stream'));

update price_revisions set replaced_by = null
where replaced_by in (from staged_batches) and getvariable('only_stream') is null;

delete from price_revisions where batch in (from staged_batches) and getvariable('only_stream') is null;

delete from batches where not accepted and getvariable('only_stream') is null;
