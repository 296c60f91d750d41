"""The distribution of the response at new rows, from any fit or from an average of models."""
