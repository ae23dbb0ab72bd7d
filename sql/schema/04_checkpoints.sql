-- One row each time a stream advances: how it got there, and all it needs to go on.
create table checkpoints (
    checkpoint integer not null,
    model varchar not null,
    horizon varchar not null,
    parent integer,  -- the stream's checkpoint before this one
    origin integer not null,  -- the fresh start that it descends from
    current boolean not null,  -- false if it was made again, or as of a date already passed
    as_of timestamp not null,  -- the last date processed
    known_at timestamp not null,  -- with since and batch: the data that it saw
    since timestamp not null,
    batch integer not null,
    forced varchar,  -- the cause of a refit that no trigger asked for
    policy varchar not null,  -- JSON
    document varchar not null,  -- JSON: the stream as the artifact holds it
    state blob not null,  -- MessagePack
    fit blob  -- MessagePack; null when it is the parent's
);
