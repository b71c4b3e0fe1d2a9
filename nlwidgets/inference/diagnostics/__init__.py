"""Checks of the residuals, and measures of agreement."""
