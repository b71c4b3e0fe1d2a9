"""Reading unknown samples from a standard curve."""
