-- One row for each forecast of a project with no prices: when it is due, by its target or else on
-- its symbol's calendar in the log.
with forecast as not materialized (
    select
        * exclude (day, dated, aim_day, aim_dated),
        aim is not null as aimed,
        null::double as price, null::double as close, null::double as end_price,
        null::timestamp as priced
    from issues
)

select * exclude (aim, aim_end), aim_end as due from forecast where aimed
union all
select
    * exclude (aim, aim_end),
    lead(time, steps(horizon)) over (partition by horizon, symbol order by time)
from forecast
where not aimed
