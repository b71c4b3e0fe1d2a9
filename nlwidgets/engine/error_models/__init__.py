"""Error models: how the observations scatter about the curve. One file for each kind."""
