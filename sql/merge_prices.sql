-- Adds the staged prices that are new or changed, and marks the revisions that they replace.
-- After a split or dividend a vendor rescales a symbol's whole past. Stored prices from before the
-- pull are rescaled to match, so that no false return appears where the two pulls meet.
insert into price_revisions by name
with stored as (from price_revisions where replaced_by is null),

rescaling as (
    select
        staged.symbol,
        min(staged.time) as first_time,
        list_median(arg_min(staged.price / stored.price, staged.time, 5)) as factor
    from staged
    join stored using (symbol, time)
    where isfinite(staged.price / stored.price) and staged.price > 0 and stored.price > 0
    group by staged.symbol
    having factor <> 1
),

revised as (
    select staged.* from staged anti join stored using (symbol, time, price)
    union all by name
    select stored.symbol, stored.time, stored.price * factor as price, stored.file, stored.line
    from stored
    join rescaling on stored.symbol = rescaling.symbol and stored.time < rescaling.first_time
    anti join staged on stored.symbol = staged.symbol and stored.time = staged.time
)

select getvariable('batch') as batch, * from revised order by time;

update price_revisions as stored
set replaced_by = fresh.batch
from price_revisions as fresh
where fresh.batch = getvariable('batch')
    and stored.batch < getvariable('batch')
    and stored.replaced_by is null
    and (stored.symbol, stored.time) = (fresh.symbol, fresh.time);
