-- One row a forecast, with its band. Written by `trueband export`.
-- A forecast of an unknown stream, or with a missing or invalid input, gets a null band.
with given as (
    select own.*
    -- A column that `forecasts` lacks is found here instead.
    from (select $optional) as absent, lateral (
        select
            tb_f.*,
            'stream:' || cast($model as varchar) || '/' || cast($horizon as varchar) as tb_stream,
            'symbol:' || nullif(cast($symbol as varchar), '') as tb_symbol,
            'regime:' || nullif(cast($regime as varchar), '') as tb_regime,
            $inputs
        from forecasts as tb_f
    ) as own
),

keyed as (
    select
        given.*,
        case
            when tb_symbol is null then 'none'
            when (tb_stream, tb_symbol) in (select stream_key, symbol_key from trueband_rules)
                then tb_symbol
            else 'unseen'
        end as tb_symbol_key,
        case
            when tb_regime is null then 'none'
            when (tb_stream, tb_regime) in (select stream_key, regime_key from trueband_rules)
                then tb_regime
            when (tb_stream, 'unseen') in (select stream_key, regime_key from trueband_rules)
                then 'unseen'
            else 'none'
        end as tb_regime_key
    from given
),

joined as (
    select
        keyed.*,
        case when current_timestamp < r.widen_until then r.widen_by else 1 end as tb_factor,
        current_timestamp > r.stale_after as tb_stale,
        r.version as tb_version,
        $rule
    from keyed
    left join trueband_rules as r
        on r.stream_key = tb_stream
        and r.symbol_key = tb_symbol_key
        and r.regime_key = tb_regime_key
)$steps

select
    * exclude (
        $working
    ),
    $outputs
from $last
