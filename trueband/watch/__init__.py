"""Judges scored bands: overall, in each tail and in each slice."""
