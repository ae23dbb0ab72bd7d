-- One row for each price or actual in the view `stamps` whose symbol has any time of day:
--   day      the local day that it belongs to
--   daily    whether it is that day's one value
--   dated    whether its stamp is a plain date
--   settled  when it counts as final
-- A live quote is left out. It shows as a stamp that breaks the rhythm of those before it.
with stamped as not materialized (
    select *, local_day(time, utc_offset) as day, epoch_us(time) - epoch_us(day) as clock from stamps
),

-- A symbol that keeps to one local time of day needs no closer look.
timed_symbols as materialized (
    select symbol, min(local_clock) = max(local_clock) as punctual
    from (select *, local_time(time, utc_offset)::time as local_clock from stamps)
    group by symbol
    having bool_or(has_clock(time, utc_offset))
),

neighbours as (
    select
        *,
        lag(time) over own as time_1, lag(time, 2) over own as time_2, lag(time, 3) over own as time_3,
        lag(clock) over own as clock_1, lag(clock, 2) over own as clock_2,
        lag(clock, 3) over own as clock_3, lag(clock, 4) over own as clock_4,
        lead(time) over own as next_time,
        lead(day) over own as next_day, lead(day, 2) over own as day_after_next
    from stamped
    semi join (from timed_symbols where not punctual) using (symbol)
    window own as (partition by symbol order by time)
),

-- A daily series shows by two stamps in a row at one time of day. That outlasts two odd ones.
rhythm as (
    select
        *,
        make_timestamp(epoch_us(time_1) - clock_1) as day_1,
        make_timestamp(epoch_us(time_2) - clock_2) as day_2,
        case
            when clock_1 = clock_2 then clock_1
            when clock_2 = clock_3 then clock_2
            when clock_3 = clock_4 then clock_3
        end as usual,
        case when time_1 - time_2 = time_2 - time_3 then epoch_us(time_1) - epoch_us(time_2) end as bar
    from neighbours
),

judged as (
    select
        *,
        usual is not null or (
            day is distinct from day_1 and day is distinct from next_day
            and (day_1 is null or day_1 is distinct from day_2 or next_day <> day_after_next)
        ) is true as daily,
        -- A session may start or end with half a bar.
        case
            when usual is not null then not same_clock(clock, usual, day)
            else not daily and 2 * (epoch_us(time) - epoch_us(time_1)) % bar <> 0
        end is true as odd
    from rhythm
)

-- An odd stamp, such as an early close, is final once its symbol has gone on. In a daily series it
-- gives way to any later stamp of its day, and to one at the usual time.
select
    * exclude (
        clock, time_1, time_2, time_3, clock_1, clock_2, clock_3, clock_4, next_time, next_day,
        day_after_next, day_1, day_2, usual, bar, odd
    ),
    daily and not has_clock(time, utc_offset) as dated,
    if(odd, next_time, time) as settled
from judged
where case
    when not daily then not odd or next_time is not null
    when not odd then day is distinct from day_1 or not same_clock(clock_1, usual, day)
    else next_day > day
        and not (day_1 = day and same_clock(clock_1, usual, day))
        and not (day_2 = day and same_clock(clock_2, usual, day))
end
union all
select * exclude (clock), true, not has_clock(time, utc_offset), time
from stamped
semi join (from timed_symbols where punctual) using (symbol)
