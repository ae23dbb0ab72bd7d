"""The artifact: its typed record, its schema and its hashes. Standard library only."""
