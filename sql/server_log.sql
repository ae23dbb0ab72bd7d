-- One row for each band that the server logged from $since on. A line that a kill cut short is skipped.
select
    served_at::timestamp as served_at, model, horizon, symbol, prediction, coverage, band_lower,
    band_upper, band_version,
    try_cast(written.clock as timestamp) as local,
    if(written.zone = '', null, make_timestamp(epoch_us(try_cast(time as timestamptz)))) as utc
from (
    select *, regexp_extract(time, '^(.{10}.*?)(Z|[-+]\d\d:?\d\d)?$', ['clock', 'zone']) as written
    from read_ndjson($files, ignore_errors = true, columns = {
        served_at: 'varchar', model: 'varchar', horizon: 'varchar', symbol: 'varchar',
        time: 'varchar', prediction: 'double', coverage: 'double', band_lower: 'double',
        band_upper: 'double', band_version: 'integer'
    })
)
where band_version is not null and try_cast(served_at as timestamp) >= $since
order by served_at
