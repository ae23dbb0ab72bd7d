-- One row for each stream that the present settings can have brought in, with its days of issue.
select model, horizon, list(distinct date_trunc('day', time)) as days
from forecast_revisions
join batches using (batch)
where replaced_by is null
group by model, horizon
having bool_or(assumed is null or assumed = $assumed)
order by model, horizon
