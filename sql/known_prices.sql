-- One row for each price that was known at $as_of.
select symbol, time + getvariable('price_delay') as time, price, file, line, batch
from prices
where time + getvariable('price_delay') <= $as_of
