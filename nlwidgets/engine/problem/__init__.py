"""A spec bound to data: its rows, its coefficients, and the objective to minimise."""
