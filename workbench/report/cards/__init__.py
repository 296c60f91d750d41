"""The three cards of the first screen."""
