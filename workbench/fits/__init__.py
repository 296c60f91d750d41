"""What methods return: a point, a distribution or draws, behind one interface."""
