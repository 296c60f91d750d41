"""The prior distributions: one table of them, and a parameter's prior as plain data."""
