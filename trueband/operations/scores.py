"""The record of a project: each forecast whose outcome is known, with the band that it got."""

FIRST = {
    "symbol": "str",
    "time": "datetime64[us]",
    "model": "str",
    "horizon": "str",
    "version": "Int64",
    "coverage": "float64",
    "band_lower": "float64",
    "band_upper": "float64",
    "outcome": "float64",
}
