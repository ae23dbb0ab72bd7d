-- One value: how long after its stamp a price is known. A daily close carries only its date, so
-- forecasts that carry a time of day may not use it until that day is over.
select case
    when exists (from forecasts where time <= $as_of and time <> date_trunc('day', time))
        and not exists (from prices where time <= $as_of and time <> date_trunc('day', time))
    then interval 1 day
    else interval 0 days
end
