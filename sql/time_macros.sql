-- The words that the other relations use about time. A stamp is a date, or an instant in UTC.
create macro local_time(stamp, utc_offset) as
    stamp + coalesce(utc_offset, interval 0 days);

create macro local_day(stamp, utc_offset) as
    date_trunc('day', local_time(stamp, utc_offset));

create macro is_midnight(stamp) as epoch_us(stamp) % 86400000000 = 0;

create macro has_clock(stamp, utc_offset) as
    not is_midnight(stamp) or coalesce(utc_offset <> interval 0 days, false);

-- A midnight is a date unless its neighbours have times of day, as in hourly data. Each argument
-- says whether a stamp is at midnight.
create macro is_date(own, earlier, later) as
    own and coalesce(earlier or later, earlier, later, true);

-- A row's `horizon` is its place in the lists `steps` and `durations`. With only one, these are
-- constants, which windows and joins are quicker with.
create macro of_horizon(list, horizon) as
    if(len(list) = 1, list[1], list[horizon]);

create macro steps(horizon) as of_horizon(getvariable('steps'), horizon);
