-- One row for each forecast issued by `as_of`, with its outcome only if that was known by then.
-- Every fit, check and backtest takes its rows from this relation.
-- An outcome comes from the log, else from its symbol's actuals, else from its prices.
-- `issued`, `departed` and `distrusted` are its first parts, each in the file of its name.
-- Only `issue_times` spans symbols, so a large log can be asked about a few symbols at a time.

-- With no date at all, a forecast matures only for a caller that asks about the end of time.
with dated as (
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
