-- One row for each symbol and time that has an actual, whatever its vintages.
select symbol, time, utc_offset, time as day, true as daily, true as dated, time as settled
from stamps
anti join timed_actuals using (symbol)
union all by name
from timed_actuals
