-- The target's local time: `target_time`, or else `time` plus the stream's lead.
timed as (
    select
        joined.*,
        coalesce(
            tb_target_time,
            tb_time + cast(tb_number_lead_count as integer) * case tb_text_lead_unit
                when 'seconds' then interval '1 second'
                when 'months' then interval '1 month'
            end,
            -- A weekend counts as its Friday, and each five weekdays pass another.
            case when tb_text_lead_unit = 'weekdays' then tb_time + interval '1 day' * cast(
                tb_number_lead_count - greatest(extract(isodow from tb_time) - 5, 0)
                + 2 * floor((least(extract(isodow from tb_time), 5) - 1 + tb_number_lead_count) / 5)
                as integer
            ) end
        ) as tb_clock
    from joined
    limit all
),

slotted as (
    select
        timed.*,
        cast(extract(hour from tb_clock) as varchar) as tb_hour,
        cast(extract(isodow from tb_clock) - 1 as varchar) as tb_weekday,
        cast(extract(month from tb_clock) as varchar) as tb_month
    from timed
),

looked_up as (
    select
        slotted.*,
        $values
    from slotted
    $joins
    limit all
)
