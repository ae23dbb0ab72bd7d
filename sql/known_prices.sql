-- One row for each price that was known at `as_of`, under the time at which it became known.
select symbol, time, price, high_low, file, line, batch
from released_prices
where time <= getvariable('as_of')
