"""The Python interface. What is public is listed in `workbench.__all__`."""
