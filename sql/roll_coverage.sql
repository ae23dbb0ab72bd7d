-- Stores the rolling coverage of each date that a checkpoint scored: the mean over the last
-- $dates dates of each date's own share, overall and for each regime.
insert into rolling_coverage
with daily as (
    select
        model, horizon, coverage, scored_at, regime,
        grouping(regime) = 1 as overall,
        max(checkpoint) as checkpoint,
        avg((outcome < band_lower)::integer) as below,
        avg((outcome > band_upper)::integer) as above
    from scores
    where origin = $origin and live and scored_at >= $since
    group by model, horizon, coverage, scored_at, rollup (regime)
    having overall or regime is not null
),

numbered as (select *, dense_rank() over (order by scored_at) as date_number from daily),

rolled as (
    select
        model, horizon, coverage, scored_at, regime, checkpoint,
        count(*) over recent as dates,
        avg(below) over recent as rolling_below,
        avg(above) over recent as rolling_above
    from numbered
    window recent as (
        partition by coverage, regime order by date_number
        range between $dates - 1 preceding and current row
    )
)

select
    model, horizon, coverage, scored_at, regime, dates,
    1 - rolling_below - rolling_above, rolling_below, rolling_above
from rolled
where checkpoint = $checkpoint
