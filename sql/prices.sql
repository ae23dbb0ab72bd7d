-- One row for each price, as it stood after a batch. It starts a month before the forecasts, so
-- that the first of them has a price to start from.
select symbol, time, utc_offset, price, close, high_low, file, line, batch
from price_revisions
where time >= getvariable('since') - interval 31 days
    and batch <= getvariable('batch')
    and (replaced_by is null or replaced_by > getvariable('batch'))
