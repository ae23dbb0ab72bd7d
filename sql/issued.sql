-- The first part of sql/known.sql. One row for each forecast issued by `as_of`, with the outcome
-- that each source has for it, and from when that is known, if the sources say.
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
