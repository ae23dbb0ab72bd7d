"""The warehouse schema and the point-in-time queries, one relation a file."""
