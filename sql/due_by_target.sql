-- One row for each forecast with a target time or a duration: when it is due, the prices at both
-- ends, and when the end price was known. That is the last price by the target.
with started as (
    select lookups.*, first.time as start_time, first.price, first.close
    from lookups
    asof left join price_calendars as first
        on lookups.symbol = first.symbol
        and calendar(lookups.by_day) = calendar(first.by_day)
        and lookups.place >= first.place
    where aim is not null
),

-- Until prices reach the target, a later one may still be on its way.
priced_until as (select symbol, by_day, max(place) as place from price_calendars group by all)

select
    started.* exclude (dated, aim, aim_end, by_day, place, end_by_day, end_place, start_time),
    true as aimed,
    aim_end as due,
    greatest(aim_end, known_to(started.dated, last.settled, last.dated)) as priced,
    case
        when priced_until.place >= end_place
            and (last.time > start_time or (last.place = end_place and aim <= started.time))
        then last.price
    end as end_price
from started
asof left join price_calendars as last
    on started.symbol = last.symbol
    and calendar(end_by_day) = calendar(last.by_day)
    and end_place >= last.place
left join priced_until on started.symbol = priced_until.symbol and end_by_day = priced_until.by_day
