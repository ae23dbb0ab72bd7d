-- One row for each forecast, with the calendar and the place at which each end looks up its price.
-- While a symbol's prices carry only dates, a time of day goes by its day too.
with clocks as (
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
    issues.* exclude (day, aim_day, aim_dated),
    dated or not getvariable('timed_prices') or time < coalesce(since, 'infinity') as by_day,
    if(by_day, day, time) as place,
    aim_dated or (dated and target_time is null)
        or not getvariable('timed_prices') or aim < coalesce(since, 'infinity') as end_by_day,
    if(end_by_day and not (dated and target_time is null), aim_day, aim) as end_place
from issues
left join clocks using (symbol)
