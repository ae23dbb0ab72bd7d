-- One row for each forecast of a project with no prices: when it is due, by its target or else on
-- its symbol's calendar in the log. That calendar is left out unless some row is `counting` on it.
select
    * exclude (day, dated, aim, aim_day, aim_dated, aim_end),
    aim is not null as aimed,
    null::double as price, null::double as close, null::double as end_price,
    null::timestamp as priced,
    case
        when aim is not null then aim_end
        when getvariable('counting')
            then lead(time, steps(horizon)) over (partition by horizon, symbol, aim is null order by time)
    end as due
from issues
