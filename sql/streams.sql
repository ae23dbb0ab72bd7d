-- One row for each stream that the present settings can have brought in, with its dates.
select
    model,
    horizon,
    list(distinct date_trunc('day', time)) as days,
    greatest(max(time), max(outcome_time) filter (outcome is not null or label is not null))
        as last_time
from forecast_revisions
join batches using (batch)
where time >= $since
group by model, horizon
having bool_or(assumed is null or assumed = $assumed)
order by model, horizon
