-- One row for each pull from the sources. A batch is staged until validation accepts it.
create table batches (
    batch integer not null,
    accepted boolean not null,
    pulled_at timestamp not null,
    signature varchar,  -- of the sources, so that unchanged files are not read again
    assumed varchar,  -- the forecaster and horizon that the settings lent to rows without their own
    calendar varchar,  -- that the log's horizons were counted on
    checksum varchar,  -- of its rows, as sql/batch_checksums.sql gave it when it was accepted
    as_of timestamp  -- the date that its run was given in place of the clock
);
