-- Brings a model's served scores into line with `wanted`: one row for each matured forecast, with
-- the version that served it. Scores that no longer hold are ended, and stay for the audit. The
-- table `unscored` lists the forecasts that then need a score.
create or replace temporary table compared as
select stored.rowid as id, wanted.horizon, wanted.row
from (
    select rowid, * from served_scores
    where model = getvariable('model') and replaced_by is null and time >= getvariable('since')
) as stored
full join wanted
    on stored.horizon = wanted.horizon::varchar
    and stored.symbol = wanted.symbol::varchar
    and stored.time = wanted.time
where (
    stored.version = wanted.version and stored.revision = wanted.revision
    and stored.scored_at = wanted.scored_at and stored.suspect = wanted.suspect
    -- A vendor that rescales its prices moves each return by a rounding error.
    and abs(stored.outcome - wanted.outcome) <= 1e-6 * abs(wanted.outcome)
) is not true;

update served_scores set replaced_by = getvariable('batch') where rowid in (select id from compared);

create or replace temporary table unscored as
select distinct horizon::varchar as horizon, row from compared where row is not null;
