-- One row for each stream that the present settings can have brought in, with its days of issue.
-- Where a step is shorter than a day, `$length` is that step, and the days are steps.
select model, horizon, list(distinct time_bucket($length, time, 'epoch'::timestamp)) as days
from forecast_revisions
join batches using (batch)
where replaced_by is null
group by model, horizon
having bool_or(assumed is null or assumed = $assumed)
order by model, horizon
