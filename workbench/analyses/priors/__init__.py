"""The parts of the prior check."""
