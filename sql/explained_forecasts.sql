-- For each stream in `candidates`, which are one symbol's forecasts: the last from $first to $last,
-- and the one on the date before it that is nearest in time of day. `local` says which clock those
-- two limits are on.
with dated as (
    select
        *,
        time + coalesce(utc_offset, interval 0 seconds) as clock,
        time_bucket($step, clock) as date
    from candidates
),

asked as (
    from dated
    where if($local, clock, time) between $first and $last
    qualify row_number() over (partition by model, horizon order by time desc) = 1
),

earlier as (
    select dated.*
    from dated
    join asked using (model, horizon)
    where dated.date < asked.date
    qualify row_number() over (
        partition by model, horizon
        order by dated.date desc, abs(epoch(dated.clock - dated.date) - epoch(asked.clock - asked.date))
    ) = 1
)

select * exclude (clock, date)
    replace (epoch_us(utc_offset) as utc_offset, epoch_us(target_offset) as target_offset)
from (from asked union all from earlier)
order by time
