-- As `released_prices`, where only some forecasts have a time of day. A price goes by the latest
-- forecast of its symbol, or before there is one, by those of the stream.
with own_habit as (
    select symbol, time, dated
    from issues
    qualify dated is distinct from lag(dated) over (partition by symbol order by time)
),

stream_habit as (
    select if(time = min(time) over (), '-infinity', time) as time, dated
    from (select time, bool_and(dated) as dated from issues group by time)
    qualify dated is distinct from lag(dated) over (order by time)
),

released as (
    select
        final.* replace (
            known_to(coalesce(own_habit.dated, stream_habit.dated), final.time, final.dated) as time
        ),
        final.time as stamp
    from final_prices as final
    asof left join own_habit using (symbol, time)
    asof left join stream_habit on final.time >= stream_habit.time
)

from released qualify stamp = max(stamp) over (partition by symbol, time)
