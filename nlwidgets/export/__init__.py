"""Code that reproduces a fit, for each target."""
