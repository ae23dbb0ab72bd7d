-- The rolling coverage that release 0.1.0 stored, which counted reconstructed bands as live.
-- Nothing adds to it. The view `rolling_coverage` has that of the bands that were served.
create table rolling_coverage_format_1 (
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
