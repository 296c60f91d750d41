"""A finished run: its record, its results.json and its folder on disk."""
