"""Pure functions from fits to verdicts."""
