-- One row for each final price, at the time when the forecasts may use it. They all have plain
-- dates, or all have times of day.
select * replace (known_to(not getvariable('timed_forecasts'), time, dated) as time) from final_prices
