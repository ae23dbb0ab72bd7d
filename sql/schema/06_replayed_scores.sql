-- One row for each matured forecast and coverage level, with the band that the policy gives it.
create table replayed_scores (
    checkpoint integer not null,
    origin integer not null,
    model varchar not null,
    horizon varchar not null,
    coverage double not null,
    symbol varchar not null,
    time timestamp not null,
    scored_at timestamp not null,
    warm_up boolean not null,  -- it was issued before the stream's first version
    regime varchar,
    prediction double,
    lower double,
    upper double,
    outcome double not null,
    band_lower double not null,
    band_upper double not null
);
