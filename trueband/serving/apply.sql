-- One row a forecast, with its band. Written by `trueband export`, for DuckDB and PostgreSQL.
-- A forecast of an unknown stream, or with a missing or invalid input, gets a null band.
with asked as materialized (
    select * from forecasts
),

-- The steps work on each distinct row, and the last select joins them back by the row's text,
-- since the two engines share no way to leave working columns out of `select *`.
distinct_rows as materialized (
    select distinct on (tb_row) own.*
    -- A column that `forecasts` lacks is found here instead.
    from (
        select $optional
        -- One row. Told so plainly, DuckDB expects none, and orders every later join badly.
        from generate_series(1, 50) as counted (tb_n) where tb_n < 2
    ) as absent, lateral (
        select
            cast(tb_f as varchar) as tb_row,
            $cells
        from asked as tb_f
    ) as own
),

given as (
    select
        tb_row,
        -- The table's `name:` rows lead from any alias, or from no name, to the stream.
        named.regime_key as tb_stream,
        'symbol:' || tb_symbol_cell as tb_symbol,
        'regime:' || tb_regime_cell as tb_regime,
        $inputs
    from distinct_rows
    left join trueband_rules as named
        on named.stream_key = 'name:' || coalesce(tb_model_cell, '') || '/' || coalesce(
            regexp_replace(
                lower(trim(tb_horizon_cell)), '^(-?)0*(\d+)(\.0*)?\s*([a-z]*)$$', '\1\2\4'
            ),
            ''
        )
    -- Here and below, this stops PostgreSQL from copying an expression into each of its uses.
    limit all
),

keyed as (
    select
        given.*,
        -- DuckDB compares a pair that has a null with every rule, even in a branch not taken.
        case
            when tb_symbol is null then 'none'
            when (coalesce(tb_stream, ''), coalesce(tb_symbol, ''))
                in (select stream_key, symbol_key from trueband_rules) then tb_symbol
            else 'unseen'
        end as tb_symbol_key,
        case
            when tb_regime is null then 'none'
            when (coalesce(tb_stream, ''), coalesce(tb_regime, ''))
                in (select stream_key, regime_key from trueband_rules) then tb_regime
            when tb_stream in (select stream_key from trueband_rules where regime_key = 'unseen')
                then 'unseen'
            else 'none'
        end as tb_regime_key
    from given
    limit all
),

joined as (
    select
        keyed.*,
        case
            when current_timestamp < cast(r.widen_until as timestamptz)
                then cast(r.widen_by as double precision)
            else 1
        end as tb_factor,
        current_timestamp > cast(r.stale_after as timestamptz) as tb_stale,
        cast(r.version as bigint) as tb_version,
        $rule
    from keyed
    left join trueband_rules as r
        on r.stream_key = tb_stream
        and r.symbol_key = tb_symbol_key
        and r.regime_key = tb_regime_key
    limit all
)$steps,

banded as (
    select
        tb_row,
        $outputs
    from $last
    limit all
)

select
    tb_f.*,
    $added
from asked as tb_f
left join banded on banded.tb_row = cast(tb_f as varchar)
