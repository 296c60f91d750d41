"""Independent answers in NumPy and SciPy, which the PyMC fits are judged against."""
