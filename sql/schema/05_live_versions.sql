-- One row for each entry of the store's history, with the time from which it counts in the record.
create table live_versions (
    sequence integer not null,
    since timestamp not null,  -- by the clock, or the as-of date of the run that made it
    version integer,  -- the one that was live afterwards
    action varchar not null,
    subject integer,  -- the version that was acted on
    subject_as_of timestamp  -- the last date of its data
);
