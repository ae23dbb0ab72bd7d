"""Totals and paths: what forecasts do together, from their past errors on common dates of issue.

measure.py     scores a fit's past errors, at each refit
errors.py      holds them, as the file beside a version
scenarios.py   turns the errors of some series into joint scenarios: a smoothed empirical copula
outcomes.py    puts each forecast's own quantiles on those scenarios, for a sum or a path
"""
