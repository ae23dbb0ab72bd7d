-- More words about time, for the relations that join prices or actuals.

-- What carries only a date is not known to a forecast with a time of day until that day is over.
create macro known_to(forecast_dated, stamp, stamp_dated) as
    case when stamp_dated and not forecast_dated then stamp + interval 1 day else stamp end;

-- Whether two times of day, in microseconds, are the same. Summer time moves them by an hour.
create macro same_clock(one, other, day) as
    one = other or (abs(one - other) = 3600000000 and month(day) in (3, 4, 9, 10, 11));

-- Which of sql/price_calendars.sql a row is on. Where a stream needs only one, this is a constant,
-- which costs sorts and joins nothing.
create macro calendar(by_day) as
    getvariable('by_day') and getvariable('by_clock') and by_day;

-- Microseconds into the week.
create macro week_position(micros) as
    (micros % 604800000000 + 604800000000) % 604800000000;
