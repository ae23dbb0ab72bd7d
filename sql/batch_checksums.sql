-- One row for each batch that holds rows: a checksum of them. Only values as the source gave them
-- count, so every machine agrees. A column that is added later must add nothing where it is null.
create or replace temporary macro bits(number) as coalesce(number::double::bit::ubigint, 1)::hugeint;

create or replace temporary view batch_checksums as
with by_symbol as (
    select batch, concat_ws('|', model, horizon, symbol, regime, label, sum(xor(
        bits(prediction) + 3 * bits(lower) + 5 * bits(upper) + 7 * bits(outcome) + 11 * bits(scale)
            + coalesce(epoch_us(outcome_time), 0) + 3 * coalesce(epoch_us(target_time), 0)::hugeint
            + coalesce(epoch(utc_offset) + 3 * epoch(coalesce(target_offset, utc_offset)), 0)::bigint
            + coalesce(md5_number_lower(probabilities), 0)
            + coalesce(list_sum([bits(it) for it in map_values(quantiles)]), 0)
            + coalesce(list_sum([
                xor(bits(it.value), md5_number_lower(it.key)) for it in map_entries(feature_numbers)
            ]), 0)
            + coalesce(md5_number_lower(feature_categories::varchar), 0)
            + coalesce(md5_number_lower(band_version), 0),
        epoch_us(time)
    ))) as summary
    from forecast_revisions
    group by batch, model, horizon, symbol, regime, label
    union all
    select batch, concat_ws('|', 'price', symbol, sum(xor(
        bits(price) + 3 * bits(close) + 5 * (bits(high_low) - 1)
            + coalesce(epoch(utc_offset), 0)::bigint,
        epoch_us(time)
    )))
    from price_revisions
    group by batch, symbol
    union all
    select batch, concat_ws('|', 'actual', symbol, sum(xor(
        bits(value) + coalesce(epoch_us(known_at), 0), epoch_us(time)
    )))
    from actual_revisions
    group by batch, symbol
)

select batch, sum(md5_number_lower(summary))::varchar as checksum from by_symbol group by batch;
