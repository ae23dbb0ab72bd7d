-- One row: which kinds of forecast a stream has, and so which relations it needs.
select
    coalesce(bool_or(aim is null), true) as counts_steps,
    coalesce(bool_or(aim is not null), false) as has_targets,
    coalesce(bool_or(by_day or (aim is not null and end_by_day)), false) as by_day,
    coalesce(bool_or(not by_day or (aim is not null and not end_by_day)), false) as by_clock,
    case when min(dated) = max(dated) then min(dated) end as dated
from issues
