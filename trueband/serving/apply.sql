-- One row a forecast, with its band. Written by `trueband export`.
-- A forecast of an unknown stream, or with a missing or invalid input, gets a null band.
with given as (
    select
        f.*,
        'stream:' || cast($model as varchar) || '/' || cast($horizon as varchar) as tb_stream,
        'symbol:' || nullif(cast($symbol as varchar), '') as tb_symbol,
        'regime:' || nullif(cast($regime as varchar), '') as tb_regime,
        nullif(cast($prediction as double precision), cast('NaN' as double precision))
            as tb_prediction,
        nullif(cast($lower as double precision), cast('NaN' as double precision)) as tb_lower,
        nullif(cast($upper as double precision), cast('NaN' as double precision)) as tb_upper,
        nullif(cast($scale as double precision), cast('NaN' as double precision)) as tb_scale
    from forecasts as f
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
            else 'unseen'
        end as tb_regime_key
    from given
),

joined as (
    select
        keyed.*,
        case r.anchor
            when 'prediction' then tb_prediction
            else (tb_lower + tb_upper) / 2
        end as tb_middle,
        case r.anchor when 'band' then abs(tb_upper - tb_lower) / 2 else 0 end as tb_raw_half,
        case when r.spread_from <> 'scale' or coalesce(tb_scale, 0) >= 0 then greatest(
            r.unit_floor,
            r.symbol_scale + r.spread_weight * coalesce(
                case r.spread_from
                    when 'scale' then tb_scale
                    when 'band' then abs(tb_upper - tb_lower) / 2
                end,
                r.symbol_spread
            )
        ) end as tb_unit,
        r.lower_offset as tb_lower_offset,
        r.upper_offset as tb_upper_offset,
        case when current_timestamp < r.widen_until then r.widen_by else 1 end as tb_stretch,
        r.fallback as band_fallback,
        current_timestamp > r.stale_after as band_stale,
        r.saturated as band_saturated,
        r.version as band_version,
        greatest(
            coalesce(abs(tb_prediction), 0), coalesce(abs(tb_lower), 0), coalesce(abs(tb_upper), 0)
        ) > r.forecast_limit as band_out_of_range
    from keyed
    left join trueband_rules as r
        on r.stream_key = tb_stream
        and r.symbol_key = tb_symbol_key
        and r.regime_key = tb_regime_key
),

-- As a centre and a half-width. Bounds that would cross collapse to the centre.
placed as (
    select
        joined.*,
        tb_middle + tb_unit * (tb_upper_offset - tb_lower_offset) / 2 as tb_centre,
        tb_stretch * greatest(
            0, tb_raw_half + tb_unit * (tb_upper_offset + tb_lower_offset) / 2
        ) as tb_half
    from joined
)

select
    * exclude (
        tb_stream, tb_symbol, tb_regime, tb_prediction, tb_lower, tb_upper, tb_scale,
        tb_symbol_key, tb_regime_key, tb_middle, tb_raw_half, tb_unit, tb_lower_offset,
        tb_upper_offset, tb_stretch, tb_centre, tb_half
    ),
    case when abs(tb_centre) + tb_half < 1e308 then tb_centre - tb_half end as band_lower,
    case when abs(tb_centre) + tb_half < 1e308 then tb_centre + tb_half end as band_upper
from placed
