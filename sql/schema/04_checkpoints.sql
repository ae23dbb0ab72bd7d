-- One row each time a stream advances: what it then served, and all it takes to make that again.
create table checkpoints (
    checkpoint integer not null,
    model varchar not null,
    horizon varchar not null,
    parent integer,  -- the stream's checkpoint before this one
    origin integer not null,  -- the fresh start that it descends from
    current boolean not null,  -- false for a run as of a date that had already been passed
    as_of timestamp not null,  -- the last date processed
    known_at timestamp not null,  -- with since and batch: the data that it saw
    since timestamp not null,
    batch integer not null,
    forced varchar,  -- the cause of a refit that no trigger asked for
    policy varchar not null,  -- JSON
    -- JSON: the stream as the artifact holds it. Other compressions take ten times as long on it.
    document varchar not null using compression zstd,
    started timestamp not null,  -- the date of its first version
    refits timestamp[] not null,  -- the dates since then on which a person asked for a refit
    method_version varchar  -- of the arithmetic; null for release 0.1.0
);
