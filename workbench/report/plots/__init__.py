"""Drawing with matplotlib. Only `colours` may be imported without it."""
