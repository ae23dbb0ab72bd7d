-- The words that the other relations use about time. A stamp is a date, or an instant in UTC.
create or replace temporary macro local_time(stamp, utc_offset) as
    stamp + coalesce(utc_offset, interval 0 days);

create or replace temporary macro local_day(stamp, utc_offset) as
    date_trunc('day', local_time(stamp, utc_offset));

create or replace temporary macro is_midnight(stamp) as epoch_us(stamp) % 86400000000 = 0;

create or replace temporary macro has_clock(stamp, utc_offset) as
    not is_midnight(stamp) or coalesce(utc_offset <> interval 0 days, false);

-- A midnight is a date unless its neighbours have times of day, as in hourly data. Each argument
-- says whether a stamp is at midnight.
create or replace temporary macro is_date(own, earlier, later) as
    own and coalesce(earlier or later, earlier, later, true);

-- What carries only a date is not known to a forecast with a time of day until that day is over.
create or replace temporary macro known_to(forecast_dated, stamp, stamp_dated) as
    case when stamp_dated and not forecast_dated then stamp + interval 1 day else stamp end;

-- Whether two times of day, in microseconds, are the same. Summer time moves them by an hour.
create or replace temporary macro same_clock(one, other, day) as
    one = other or (abs(one - other) = 3600000000 and month(day) in (3, 4, 9, 10, 11));

-- Which of sql/price_calendars.sql a row is on. Where a stream needs only one, this is a constant,
-- which costs sorts and joins nothing.
create or replace temporary macro calendar(by_day) as
    getvariable('by_day') and getvariable('by_clock') and by_day;

-- A row's `horizon` is its place in the lists `steps` and `durations`. With only one, these are
-- constants, which windows and joins are quicker with.
create or replace temporary macro of_horizon(list, horizon) as
    if(len(list) = 1, list[1], list[horizon]);

create or replace temporary macro steps(horizon) as of_horizon(getvariable('steps'), horizon);

-- Microseconds into the week.
create or replace temporary macro week_position(micros) as
    (micros % 604800000000 + 604800000000) % 604800000000;
