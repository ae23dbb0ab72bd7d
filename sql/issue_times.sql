-- One row for each horizon and each time at which any symbol has a forecast.
select distinct horizon, time from forecasts
