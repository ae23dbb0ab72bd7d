-- One row for each vintage of an actual in each batch that brought it new or changed.
create table actual_revisions (
    batch integer not null,
    replaced_by integer,
    symbol varchar not null,
    time timestamp not null,
    utc_offset interval,
    known_at timestamp,
    value double not null,
    file varchar,
    line bigint
);
