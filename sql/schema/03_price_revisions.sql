-- One row for each price in each batch that brought it new or changed.
create table price_revisions (
    batch integer not null,
    replaced_by integer,  -- the batch with the next revision; null for the current one
    symbol varchar not null,
    time timestamp not null,
    price double not null,
    file varchar,
    line bigint
);
