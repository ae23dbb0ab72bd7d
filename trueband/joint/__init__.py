"""Totals and paths: what needs the dependence between forecasts' errors."""
