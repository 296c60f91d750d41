"""Run the methods on one model, and have every answer judged."""
