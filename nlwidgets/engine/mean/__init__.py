"""Mean functions: the curve, given its parameters. One file for each kind."""
