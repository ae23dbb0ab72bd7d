-- One row for each place of a price on its symbol's two calendars. A date looks a price up on the
-- calendar `by_day`, which has each day's close. A time of day looks it up by the clock.
-- The variables leave out the parts that no forecast needs.
with bars as not materialized (
    from timed_prices where not daily and getvariable('by_day')
),

all_hours as not materialized (select symbol from bars where local_time(time, utc_offset) = day),

-- A day's last bar is its close if it is at the usual hour, or once the symbol has gone on.
last_bars as (
    select symbol, day, time, greatest(settled, day + interval 1 day) as settled, price, close
    from (
        from bars
        anti join all_hours using (symbol)
        qualify time = max(time) over (partition by symbol, day)
    )
    window own as (partition by symbol order by day)
    qualify time - day = lag(time - day) over own or lead(day) over own is not null
)

from dated_calendar where getvariable('by_day')
union all
select symbol, true, day, time, settled, dated, price, close
from timed_prices
where daily and getvariable('by_day')
union all
select symbol, true, day, time, settled, false, price, close from last_bars
union all
-- Where prices run through midnight, a date means that moment and not a close.
select symbol, true, local_time(time, utc_offset), time, settled, false, price, close
from bars
semi join all_hours using (symbol)
union all
select symbol, false, time, time, settled, dated, price, close
from timed_prices
where getvariable('by_clock')
