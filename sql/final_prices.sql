-- One row for each price that is final at its own stamp, and whether that is a plain date.
select symbol, time, true as dated, price, high_low, file, line, batch from dated_prices
union all
select symbol, time, dated, price, high_low, file, line, batch from timed_prices where settled = time
