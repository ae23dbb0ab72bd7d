-- One row for each forecast in each batch that brought it new or changed.
create table forecast_revisions (
    batch integer not null,
    replaced_by integer,  -- the batch with the next revision; null for the current one
    model varchar not null,
    horizon varchar not null,
    symbol varchar not null,
    time timestamp not null,
    prediction double,
    lower double,
    upper double,
    outcome double,
    outcome_time timestamp,
    regime varchar,
    scale double,
    label varchar,
    probabilities varchar,  -- JSON, class -> probability
    file varchar,
    line bigint
);
