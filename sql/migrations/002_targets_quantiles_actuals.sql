-- Forecasts gain a target time and any raw quantiles, and outcomes may come from a table of actuals.
alter table forecast_revisions add column target_time timestamp;

alter table forecast_revisions add column quantiles map(double, double);

create table actual_revisions (
    batch integer not null,
    replaced_by integer,
    symbol varchar not null,
    time timestamp not null,
    known_at timestamp,
    value double not null,
    file varchar,
    line bigint
);
