-- Forecasts gain a target time and any raw quantiles, and outcomes may come from a table of actuals.
alter table forecast_revisions add column target_time timestamp;

alter table forecast_revisions add column quantiles map(double, double);

-- A time is a date, or an instant in UTC. An offset gives the instant's local clock, and so its day.
alter table forecast_revisions add column utc_offset interval;

alter table forecast_revisions add column target_offset interval;

alter table price_revisions add column utc_offset interval;

-- The unadjusted close, where the source has one beside the adjusted price.
alter table price_revisions add column close double;

-- One row for each vintage of an actual in each batch that brought it new or changed.
create table actual_revisions (
    batch integer not null,
    replaced_by integer,
    symbol varchar not null,
    time timestamp not null,
    utc_offset interval,
    known_at timestamp,
    value double not null,
    file varchar,
    line bigint
);
