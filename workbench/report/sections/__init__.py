"""Each analysis in words, tables and figures, as plain data. Nothing here draws or computes."""
