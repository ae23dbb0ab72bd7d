"""Measures of bands, and the held-out check."""
