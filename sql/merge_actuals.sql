-- Adds the staged actuals that are new or changed, and marks the revisions that they replace.
-- Each `known_at` of a symbol and time is a vintage of its own, and replaces no other.
insert into actual_revisions by name
select getvariable('batch') as batch, staged.*
from staged
anti join (from actual_revisions where replaced_by is null) as stored
    on staged.symbol = stored.symbol
    and staged.time = stored.time
    and staged.known_at is not distinct from stored.known_at
    and staged.utc_offset is not distinct from stored.utc_offset
    and staged.value = stored.value
order by staged.time;

update actual_revisions as stored
set replaced_by = fresh.batch
from actual_revisions as fresh
where fresh.batch = getvariable('batch')
    and stored.batch < getvariable('batch')
    and stored.replaced_by is null
    and (stored.symbol, stored.time) = (fresh.symbol, fresh.time)
    and stored.known_at is not distinct from fresh.known_at;
