-- A part of sql/known.sql. One row for each forecast in `issued` that falls due only by this rule.
-- A symbol that has left has no calendar for its last forecasts. They fall due once the stream has
-- gone on for twice the horizon and five more steps, at the slower of its pace and the symbol's.
with stream_calendar as (
    select
        horizon, time,
        lead(time, 2 * abs(steps(horizon)) + 5) over (partition by horizon order by time) as later
    from issue_times
    where time <= getvariable('as_of')
),

pace as (
    select
        horizon, symbol,
        (epoch(max(time)) - epoch(min(time))) / greatest(count(*) - 1, 1) as seconds
    from issued
    group by horizon, symbol
)

select undated.horizon, undated.symbol, undated.time, reached.time as outcome_time
from (from issued where outcome_time is null) as undated
join stream_calendar using (horizon, time)
join pace using (horizon, symbol)
asof join stream_calendar as reached
    on reached.horizon = undated.horizon and reached.time >= greatest(
        stream_calendar.later,
        undated.time + to_seconds(2 * steps(undated.horizon) * pace.seconds)
    )
where stream_calendar.later is not null
