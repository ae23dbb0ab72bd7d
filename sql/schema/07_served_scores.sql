-- One row for each matured forecast and coverage level, with the band that its version served.
-- A forecast that its version could not band has one row, with no level and no band.
create table served_scores (
    batch integer,  -- of the run that scored it; null for release 0.1.0
    replaced_by integer,  -- the batch that corrected or removed it; null for the current score
    model varchar not null,
    horizon varchar not null,
    coverage double,
    symbol varchar not null,
    time timestamp not null,
    scored_at timestamp not null,  -- the date on which the outcome counted as known
    version integer,
    revision integer,  -- the forecast's own batch in forecast_revisions
    target_clock timestamp,  -- the local time that it was for
    regime varchar,
    slices map(varchar, varchar),  -- its features, and the columns of the setting `by`
    prediction double,
    lower double,  -- the raw band at this coverage
    upper double,
    outcome double not null,  -- for a set, 0: within the band just when the set held the class
    suspect boolean not null,  -- the outcome was kept out of the fit
    band_lower double,
    band_upper double
);
