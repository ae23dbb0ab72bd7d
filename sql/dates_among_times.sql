-- As `midnights`, for a stream that has midnights among other times. Only the neighbours of such a
-- midnight say whether it is a date.
select * replace (
    is_date(dated, lag(dated) over own, lead(dated) over own) as dated,
    is_date(target_dated, lag(target_dated) over own, lead(target_dated) over own) as target_dated
)
from midnights
window own as (partition by horizon, symbol order by time)
