"""Independent answers for models with group terms."""
