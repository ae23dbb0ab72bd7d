-- One row for each forecast, with what its times mean:
--   day, dated          its local day, and whether it was issued on a plain date
--   aim, aim_day,       the time that it is for, if a target time or a duration gives one,
--   aim_dated, aim_end  and the moment at which that has passed
--   stated              when the log says that its outcome was known
--   by_day, end_by_day  which of the price calendars its two ends are looked up on
-- The variables leave out the parts that the rows do not need.
with midnights as not materialized (
    select
        *,
        not (getvariable('timed_forecasts') and has_clock(time, utc_offset)) as dated,
        is_midnight(local_time(target_time, target_offset)) as target_dated,
        is_midnight(outcome_time) as outcome_dated
    from forecasts
),

-- Only where a column has midnights among other times must their neighbours say what they are.
mixed as not materialized (
    select symbol
    from midnights
    where getvariable('timed_forecasts')
    group by symbol
    having min(dated) < max(dated)
        or min(target_dated) < max(target_dated)
        or min(outcome_dated) < max(outcome_dated)
),

dates as (
    from midnights anti join mixed using (symbol)
    union all
    select * replace (
        is_date(dated, lag(dated) over own, lead(dated) over own) as dated,
        is_date(target_dated, lag(target_dated) over own, lead(target_dated) over own)
            as target_dated,
        is_date(outcome_dated, lag(outcome_dated) over own, lead(outcome_dated) over own)
            as outcome_dated
    )
    from midnights
    semi join mixed using (symbol)
    window own as (partition by symbol order by time)
),

aimed as (
    select
        * exclude (target_dated, outcome_dated, outcome_time),
        case when dated then time else local_day(time, utc_offset) end as day,
        coalesce(target_time, time + getvariable('duration')) as aim,
        local_day(aim, if(target_time is null, utc_offset, target_offset)) as aim_day,
        coalesce(target_dated, dated and is_midnight(aim)) as aim_dated,
        greatest(aim, case when aim_dated then known_to(dated, aim_day, true) end) as aim_end,
        known_to(dated, outcome_time, outcome_dated) as stated
    from dates
),

-- While a symbol's prices carry only dates, a time of day goes by its day too.
clocks as (
    select
        symbol,
        case
            when bool_or(dated) then min(time) filter (not dated and settled = time)
            else '-infinity'
        end as since
    from timed_prices
    where getvariable('timed_prices')
    group by symbol
)

select
    aimed.*,
    dated or not getvariable('timed_prices') or time < coalesce(clocks.since, 'infinity') as by_day,
    aim_dated or (dated and target_time is null)
        or not getvariable('timed_prices') or aim < coalesce(clocks.since, 'infinity') as end_by_day
from aimed
left join clocks using (symbol)
