-- One row for each outcome, forecast or price that was changed after batch $after had reported it.
-- A price counts by its return, so a vendor's rescaling of a whole history is no restatement.
with forecasts_changed as (
    select fresh.symbol, fresh.time
    from forecast_revisions as stored
    join forecasts as fresh using (symbol, time)
    where stored.model = getvariable('model') and stored.horizon = getvariable('horizon')
        and stored.batch <= $after and stored.replaced_by > $after
        and (stored.outcome is not null or stored.label is not null)
        and (
            stored.label is distinct from fresh.label
            or stored.probabilities is distinct from fresh.probabilities
            or stored.regime is distinct from fresh.regime
            or (stored.outcome is not null and fresh.outcome is null)
            or abs(stored.outcome - fresh.outcome) > $noise * (1e-3 + abs(stored.outcome))
            or (stored.prediction, stored.lower, stored.upper, stored.scale)
                is distinct from (fresh.prediction, fresh.lower, fresh.upper, fresh.scale)
        )
),

price_factors as (
    select
        fresh.symbol, fresh.time,
        fresh.price / stored.price as factor,
        lag(factor) over (partition by fresh.symbol order by fresh.time) as factor_before
    from price_revisions as stored
    join prices as fresh using (symbol, time)
    where stored.batch <= $after and (stored.replaced_by is null or stored.replaced_by > $after)
        and stored.symbol in (select symbol from price_revisions where replaced_by > $after)
)

select 'forecast' as kind, symbol, time from forecasts_changed
union all
select 'price', symbol, time from price_factors where abs(factor / factor_before - 1) > $noise
