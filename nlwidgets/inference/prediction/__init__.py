"""Functions of the estimates: bands, inverse prediction, derived quantities, features."""
