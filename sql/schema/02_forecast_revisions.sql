-- One row for each forecast in each batch that brought it new or changed.
create table forecast_revisions (
    batch integer not null,
    replaced_by integer,  -- the batch that changed or deleted it; null for the current one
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
    line bigint,
    target_time timestamp,
    quantiles map(double, double),  -- level -> value
    utc_offset interval,  -- of the local clock at `time`; null for a date or a time with no zone
    target_offset interval,  -- the same for `target_time`
    feature_numbers map(varchar, double),  -- name -> value, for the features that the settings name
    feature_categories map(varchar, varchar),
    band_version varchar,  -- the version that served it, as the log says
    slices map(varchar, varchar)  -- name -> value, for the columns of the setting `by`
);
