-- What was served is kept apart from what the policy gives. A score from a date that no run had
-- been through was reconstructed by a catch-up: it stays, but is no longer called live. The next
-- run scores the whole window on the versions that were live.
alter table forecast_revisions add column band_version varchar;

alter table forecast_revisions add column slices map(varchar, varchar);

-- A run that lay well behind the clock was given its date.
create table batches_3 as
select
    batches.*,
    (
        select max(known_at) from checkpoints
        where checkpoints.batch = batches.batch and current
            and pulled_at - known_at > if(forced is null, interval 1 hour, interval 7 days)
    ) as as_of
from batches
order by batch;

drop table batches;

alter table batches_3 rename to batches;

create table live_versions (
    sequence integer not null, since timestamp not null, version integer, action varchar not null,
    subject integer, subject_as_of timestamp
);

create table replayed_scores as select * exclude (live), not live as warm_up from scores;

create table served_scores as
select
    null::integer as batch, null::integer as replaced_by, scores.* exclude (checkpoint, origin, live),
    null::integer as version, null::integer as revision, null::timestamp as target_clock,
    null::map(varchar, varchar) as slices, false as suspect
from scores
semi join (
    select origin, as_of, coalesce(try(
        replace(policy ->> 'step', 'min', ' minutes')::interval
    ), interval 1 day) as step
    from checkpoints
    where current
) as checked
    on scores.origin = checked.origin and time >= as_of and time < as_of + step
where live;

drop table scores;

alter table rolling_coverage rename to rolling_coverage_format_1;

drop table kept_versions;
