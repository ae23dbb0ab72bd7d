"""The DuckDB warehouse: thin calls to the SQL in trueband.sql."""
