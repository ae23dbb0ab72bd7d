-- One row for each price of a symbol that has only plain dates. The others are in `timed_prices`.
from prices
anti join (select symbol from timed_prices where getvariable('timed_prices') group by symbol)
    using (symbol)
