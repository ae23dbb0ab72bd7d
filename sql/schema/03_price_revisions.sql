-- One row for each price in each batch that brought it new or changed.
create table price_revisions (
    batch integer not null,
    replaced_by integer,  -- the batch that changed or deleted it; null for the current one
    symbol varchar not null,
    time timestamp not null,
    price double not null,
    file varchar,
    line bigint,
    utc_offset interval,
    close double,  -- unadjusted, where the source has it beside the adjusted price
    high_low double  -- the bar's high over its low, which no split or dividend changes
);
