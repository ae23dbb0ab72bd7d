-- A method's state becomes a cache, which the next run rebuilds from the stored data. What it needs
-- for that is kept: when each stream started, the refits that were asked for, and the versions that
-- people kept live.
create table checkpoints_2 as
select
    made.* exclude (state, fit),
    origin.as_of as started,
    (
        select coalesce(list(distinct asked.as_of order by asked.as_of), [])
        from checkpoints as asked
        where asked.origin = made.origin and asked.forced is not null
            and asked.checkpoint > made.origin and asked.checkpoint <= made.checkpoint
            and (asked.current or asked.checkpoint = made.checkpoint)
    ) as refits,
    null::varchar as method_version
from checkpoints as made
join checkpoints as origin on origin.checkpoint = made.origin
order by made.checkpoint;

create table kept_versions (model varchar not null, since timestamp not null, version integer);

insert into kept_versions
with dated as (
    select model, offset_tables.as_of, arg_max_null(served_version, checkpoint) as version
    from offset_tables
    join checkpoints using (checkpoint)
    where current
    group by all
)

select model, as_of, version
from dated
qualify version is distinct from lag(version) over (partition by model order by as_of);

drop table offset_tables;

drop table checkpoints;

alter table checkpoints_2 rename to checkpoints;

create table states (
    model varchar not null, as_of timestamp not null, key varchar not null, state blob not null
);

create table state_digests (
    model varchar not null, dates timestamp[] not null, digests ubigint[] not null
);
