-- One row for each forecast with a target time or a duration: when it is due, the prices at both
-- ends, and when the end price was known. That is the last price by the target.
with calendars as materialized (from price_calendars),

started as (
    select
        issues.*,
        if(end_by_day and not (issues.dated and target_time is null), aim_day, aim) as end_place,
        calendars.time as start_time, calendars.price, calendars.close
    from (select *, if(by_day, day, time) as place from issues where aim is not null) as issues
    asof left join calendars using (symbol, by_day, place)
),

-- Until prices reach the target, a later one may still be on its way.
priced_until as (select symbol, by_day, max(place) as place from calendars group by all),

ended as (
    select
        started.*,
        greatest(aim_end, known_to(started.dated, last.settled, last.dated)) as priced,
        case
            when priced_until.place >= end_place
                and (last.time > start_time or (last.place = end_place and aim <= started.time))
            then last.price
        end as end_price
    from started
    asof left join calendars as last
        on started.symbol = last.symbol and end_by_day = last.by_day and end_place >= last.place
    left join priced_until
        on started.symbol = priced_until.symbol and end_by_day = priced_until.by_day
)

select
    * exclude (
        day, dated, aim, aim_day, aim_dated, aim_end, by_day, end_by_day, utc_offset, target_offset,
        place, end_place, start_time
    ),
    true as aimed,
    aim_end as due
from ended
