-- Adds the staged prices that are new or changed, and marks the revisions that they replace.
-- After a split or dividend a vendor rescales a symbol's whole past. Stored prices from before the
-- pull are rescaled to match, so that no false return appears where the two pulls meet.

-- Vendors compute adjusted prices anew for each download, in single precision, so that the seventh
-- digit moves, and over a long history the sixth.
create or replace temporary macro same_price(one, other) as
    one = other or abs(one / other - 1) <= 5e-6;

insert into price_revisions by name
with stored as (
    select * replace (coalesce(close, price) as close) from price_revisions where replaced_by is null
),

pulled as not materialized (select * replace (coalesce(close, price) as close) from staged),

rescaling as (
    select
        pulled.symbol,
        min(pulled.time) as first_time,
        list_median(arg_min(pulled.price / stored.price, pulled.time, 5)) as factor,
        list_median(arg_min(pulled.close / stored.close, pulled.time, 5)) as close_factor
    from pulled
    join stored using (symbol, time)
    where isfinite(pulled.price / stored.price) and pulled.price > 0 and stored.price > 0
    group by pulled.symbol
    having not same_price(factor, 1)
),

revised as (
    select pulled.*
    from pulled
    anti join stored
        on pulled.symbol = stored.symbol
        and pulled.time = stored.time
        and pulled.utc_offset is not distinct from stored.utc_offset
        and same_price(pulled.price, stored.price)
        and same_price(pulled.close, stored.close)
        and same_price(coalesce(pulled.high_low, 1), coalesce(stored.high_low, 1))
    union all by name
    select
        stored.symbol, stored.time, stored.utc_offset, stored.file, stored.line, stored.high_low,
        stored.price * factor as price, stored.close * close_factor as close
    from stored
    join rescaling on stored.symbol = rescaling.symbol and stored.time < rescaling.first_time
    anti join pulled on stored.symbol = pulled.symbol and stored.time = pulled.time
)

select getvariable('batch') as batch, * from revised order by time;

update price_revisions as stored
set replaced_by = fresh.batch
from price_revisions as fresh
where fresh.batch = getvariable('batch')
    and stored.batch < getvariable('batch')
    and stored.replaced_by is null
    and (stored.symbol, stored.time) = (fresh.symbol, fresh.time);
