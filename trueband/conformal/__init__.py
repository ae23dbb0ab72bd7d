"""The conformal methods, on arrays. Nothing here knows of files, databases or flows."""
