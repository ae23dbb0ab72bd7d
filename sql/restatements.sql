-- One row for each forecast, actual or price that was changed or deleted after batch $after had it.
-- A price counts by its return, so a vendor's rescaling of a whole history is no restatement.
-- A forecast comes with the name of its horizon. The others have none, since all horizons share them.
with forecasts_changed as (
    select stored.horizon, stored.symbol, stored.time
    from forecast_revisions as stored
    left join (from forecast_revisions where replaced_by is null and model = $model) as fresh
        using (horizon, symbol, time)
    where stored.model = $model
        and stored.batch <= $after and stored.replaced_by > $after
        and (
            fresh.time is null
            or (stored.label is not null and stored.label is distinct from fresh.label)
            or (stored.outcome is not null and fresh.outcome is null)
            or abs(stored.outcome - fresh.outcome) > $noise * (1e-3 + abs(stored.outcome))
            or (stored.prediction, stored.lower, stored.upper, stored.scale, stored.regime)
                is distinct from (fresh.prediction, fresh.lower, fresh.upper, fresh.scale, fresh.regime)
            or stored.probabilities is distinct from fresh.probabilities
            or (stored.quantiles is not null and stored.quantiles is distinct from fresh.quantiles)
            or stored.feature_numbers is distinct from fresh.feature_numbers
            or stored.feature_categories is distinct from fresh.feature_categories
        )
),

actuals_changed as (
    select stored.symbol, stored.time
    from actual_revisions as stored
    left join (from actual_revisions where replaced_by is null) as fresh
        on (stored.symbol, stored.time) = (fresh.symbol, fresh.time)
        and stored.known_at is not distinct from fresh.known_at
    where stored.batch <= $after and stored.replaced_by > $after
        and coalesce(abs(stored.value - fresh.value) > $noise * abs(stored.value), true)
),

price_factors as (
    select
        stored.symbol, stored.time,
        fresh.price / stored.price as factor,
        lag(factor) over (partition by stored.symbol order by stored.time) as factor_before
    from price_revisions as stored
    left join (from price_revisions where replaced_by is null) as fresh using (symbol, time)
    where stored.batch <= $after and (stored.replaced_by is null or stored.replaced_by > $after)
        and stored.symbol in (select symbol from price_revisions where replaced_by > $after)
)

select 'forecast' as kind, horizon, symbol, time from forecasts_changed
union all
select 'actual', null, symbol, time from actuals_changed
union all
select 'price', null, symbol, time from price_factors
where factor is null or abs(factor / factor_before - 1) > $noise
