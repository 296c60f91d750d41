"""Several models of the same rows, compared by their evidence and by leave-one-out prediction."""
