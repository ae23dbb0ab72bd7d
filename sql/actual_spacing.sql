-- One row for each symbol with actuals: the length of its `step`, and whether its steps are `even`.
with spaced as (
    select
        symbol, dated, daily, day, time,
        week_position(epoch_us(if(daily, day, local_time(time, utc_offset)))) as in_week,
        lag(day) over own as day_before,
        lag(time) over own as time_before
    from actual_points
    window own as (partition by symbol order by time)
),

-- A position counts months in a monthly, quarterly or yearly series, and else microseconds.
spacing as (
    select
        symbol,
        count(*) as points,
        count(distinct in_week) as times_of_week,
        bool_and(dated) as dated,
        bool_and(daily) as daily,
        list(distinct date_diff('day', day_before, day)) as days,
        (list_min(days) >= 25 and list_any_value(list_filter(days, lambda gap: gap % 28 <> 0)) > 0)
            is true as monthly,
        list_distinct(case
            when monthly then list(distinct date_diff('month', day_before, day))
            when bool_and(daily) then list_transform(days, lambda gap: gap * 86400000000)
            else list(distinct epoch_us(time) - epoch_us(time_before))
        end) as gaps,
        if(monthly, date_diff('month', min(day), max(day)), epoch_us(max(time) - min(time))) as span
    from spaced
    group by symbol
)

-- An even series has a step at every multiple of its shortest gap. One with breaks, such as
-- weekends or closing hours, does not. A declared calendar overrules both.
select
    symbol, dated, daily, monthly,
    case
        when getvariable('calendar') is null then greatest(list_min(gaps), 1)
        when monthly then getvariable('step_months')
        else epoch_us(getvariable('step_length'))
    end as step,
    getvariable('calendar') is not null or (
        list_reduce(gaps || [0], lambda one, other: gcd(one, other)) = step
        and 2 * points > span / step
        and (monthly or times_of_week >= 604800000000 / step)
    ) as even
from spacing
