-- One row for each stored row that the source still covers, and no longer has.
-- `stored` and `pulled` have a stream, a symbol, a time and a vintage; `strays` lists mistyped times.
with starts as (
    select stream, symbol, min(time) as first_time
    from pulled
    anti join strays using (time)
    group by all
),

missing as materialized (
    from stored anti join pulled using (stream, symbol, time, vintage)
),

-- A first row that is new, among stored ones, was stamped anew: it stands in for the row before it.
restamped as (
    select stream, symbol, max(missing.time) filter (missing.time < first_time) as old_time
    from starts
    join missing using (stream, symbol)
    where (stream, symbol, first_time) not in (select stream, symbol, time from stored)
    group by all
    having max(missing.time) > min(first_time)
),

placed as materialized (
    select
        missing.*,
        first_time is not null as listed,
        time < coalesce(old_time, first_time, (select min(first_time) from starts))
            and time not in (from strays) as early
    from missing
    left join starts using (stream, symbol)
    left join restamped using (stream, symbol)
),

-- A source that keeps only recent rows has dropped the first ones of many symbols, not of one.
rolling as (
    select stream
    from (select distinct stream, symbol from placed where early and listed)
    join (select stream, count(*) as symbols from starts group by stream) using (stream)
    group by stream, symbols
    having count(*) >= 3 or 2 * count(*) > symbols
),

pulled_days as (select distinct stream, symbol, time::date as day from pulled)

select
    id, batch, stream, symbol, time, file, line,
    -- A row that only moved within its day is replaced, not lost.
    (stream, symbol, time::date) not in (from pulled_days) as lost
from placed
where not (
    early and (
        stream in (from rolling)
        or (stream not in (select stream from starts) and exists (from rolling))
    )
)
