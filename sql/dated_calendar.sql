-- The rows of sql/price_calendars.sql for the symbols that have only plain dates.
select symbol, true as by_day, time as place, time, time as settled, true as dated, price, close
from dated_prices
