"""Least squares for given lines, and the sums over samples that it needs."""
