"""From files and frames to tables of untyped cells."""
