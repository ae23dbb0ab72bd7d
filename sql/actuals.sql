-- One row for each vintage of each actual, as it stood after a batch. It starts over a year before
-- the forecasts, so that even in a yearly series the first of them has a step to count from.
select symbol, time, utc_offset, known_at, value, file, line, batch
from actual_revisions
where time >= getvariable('since') - interval 400 days
    and batch <= getvariable('batch')
    and (replaced_by is null or replaced_by > getvariable('batch'))
