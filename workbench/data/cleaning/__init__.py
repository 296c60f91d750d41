"""From cells to the typed, complete rows that a model uses."""
