"""When to refit and when to alert, replayed a date at a time. No files, database or flows."""
