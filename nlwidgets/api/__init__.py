"""The functions that users call, and the `Fit` that they get back."""
