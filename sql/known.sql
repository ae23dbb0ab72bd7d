-- One row for each forecast issued by `as_of`, with its outcome only if that was known by then.
-- Every fit, check and backtest takes its rows from this relation.
-- An outcome comes from the log, else from its symbol's actuals, else from its prices.
-- Only `issue_times` spans symbols, so a large log can be asked about a few symbols at a time.
with issued as materialized (
    select
        due.* exclude (aimed, stated, due) replace (coalesce(priced, due) as priced),
        reported.actual, reported.actual_time, reported.actual_file, reported.actual_line,
        reported.actual_batch,
        outcome is not null or label is not null as logged,
        case
            when reported.symbol is not null then null
            when getvariable('target') = 'return' then end_price / price - 1
            when getvariable('target') = 'log_return' then try(ln(end_price / price))
            when getvariable('target') = 'price' then end_price
        end as from_prices,
        -- No outcome is known before the time that it measures, whatever the log states. Steps
        -- measure no time of their own, so there the log is believed about its own outcomes.
        case
            when stated <= time then stated  -- left for validation to refuse
            when logged and aimed then greatest(stated, due)
            when logged then coalesce(stated, reported.measured, due)
            when actual is not null then reported.released
            when reported.symbol is not null
                then greatest(stated, coalesce(reported.measured, due) + reported.usual_lag)
            when aimed then greatest(stated, priced, due)
            when price is null then coalesce(stated, due)
            when due is not null then greatest(stated, due)
        end as outcome_time
    from due
    left join reported using (horizon, symbol, time)
    where time <= getvariable('as_of')
),

-- A symbol that has left has no calendar for its last forecasts. They fall due once the stream has
-- gone on for twice the horizon and five more steps, at the slower of its pace and the symbol's.
stream_calendar as (
    select
        horizon, time,
        lead(time, 2 * abs(steps(horizon)) + 5) over (partition by horizon order by time) as later
    from issue_times
    where time <= getvariable('as_of')
),

-- The variable is false where the log dates every outcome, which saves all of this work.
undated as (
    select horizon, symbol, time from issued where outcome_time is null and getvariable('undated')
),

pace as (
    select
        horizon, symbol,
        (epoch(max(time)) - epoch(min(time))) / greatest(count(*) - 1, 1) as seconds
    from issued
    group by horizon, symbol
),

departed as (
    select undated.horizon, undated.symbol, undated.time, reached.time as outcome_time
    from undated
    join stream_calendar using (horizon, time)
    join pace using (horizon, symbol)
    asof join stream_calendar as reached
        on reached.horizon = undated.horizon and reached.time >= greatest(
            stream_calendar.later,
            undated.time + to_seconds(2 * steps(undated.horizon) * pace.seconds)
        )
    where stream_calendar.later is not null
),

-- Prices do not fill in while most of a symbol's logged outcomes show that they measure something else.
fillable as not materialized (
    select horizon, symbol, time, outcome_time from issued where not logged and from_prices is not null
),

disagreement as materialized (
    select
        horizon, symbol,
        greatest(outcome_time, priced) as since,
        avg((abs(outcome - from_prices) > 0.01 + 0.25 * abs(from_prices))::integer)
            over (partition by horizon, symbol order by since) as share
    from issued
    where outcome is not null and from_prices is not null
        and symbol in (select distinct symbol from fillable)
),

distrusted as (
    select fillable.horizon, fillable.symbol, fillable.time
    from (from fillable where symbol in (select distinct symbol from disagreement)) as fillable
    asof join disagreement
        on fillable.horizon = disagreement.horizon and fillable.symbol = disagreement.symbol
        and fillable.outcome_time >= disagreement.since
    where share > 0.5
),

-- With no date at all, a forecast matures only for a caller that asks about the end of time.
dated as (
    select
        issued.* replace (coalesce(issued.outcome_time, departed.outcome_time) as outcome_time),
        coalesce(issued.outcome_time, departed.outcome_time, '9999-12-31') <= getvariable('as_of')
            as matured,
        matured and not logged and actual is not null as reported,
        matured and not logged and from_prices is not null and distrusted.symbol is null as derived
    from issued
    left join departed using (horizon, symbol, time)
    left join distrusted using (horizon, symbol, time)
)

select
    horizon, symbol, time, target_time, utc_offset, target_offset, prediction, lower, upper, quantiles,
    case when reported then actual when derived then from_prices when matured then outcome end
        as outcome,
    case when matured then outcome_time end as outcome_time,
    regime, scale, feature_numbers, feature_categories, band_version, slices,
    case when matured then label end as label,
    probabilities,
    derived,
    matured and outcome_time is not null and not (logged or reported or derived) as overdue,
    file, line, batch,
    case when reported then actual_time end as actual_time,
    case when reported then actual_file end as actual_file,
    case when reported then actual_line end as actual_line,
    case when reported then actual_batch end as actual_batch,
    price as start_price,
    coalesce(close, price) as start_close,
    case when matured and priced <= outcome_time then end_price end as end_price
from dated
