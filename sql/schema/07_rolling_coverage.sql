-- One row for each stream, coverage level, date and regime (null for all regimes together).
create table rolling_coverage (
    model varchar not null,
    horizon varchar not null,
    coverage double not null,
    as_of timestamp not null,
    regime varchar,
    dates integer not null,
    covered double not null,
    below double not null,
    above double not null
);
