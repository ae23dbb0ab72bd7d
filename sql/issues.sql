-- One row for each forecast, with what its times mean:
--   day, dated          its local day, and whether it was issued on a plain date
--   aim, aim_day,       the time that it is for, if a target time or a duration gives one,
--   aim_dated, aim_end  and the moment at which that has passed
--   stated              when the log says that its outcome was known
select
    * exclude (target_dated, outcome_time),
    case when aim_dated and not dated then aim_day + interval 1 day else aim end as aim_end,
    outcome_time as stated
from (
    select
        *,
        case when dated then time else local_day(time, utc_offset) end as day,
        local_day(aim, if(target_time is null, utc_offset, target_offset)) as aim_day,
        coalesce(target_dated, dated and is_midnight(aim)) as aim_dated
    from (
        select *, coalesce(target_time, time + of_horizon(getvariable('durations'), horizon)) as aim
        from dates
    )
)
