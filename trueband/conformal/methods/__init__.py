"""The built-in methods, each with its own options and state. built_in.py lists their names."""
