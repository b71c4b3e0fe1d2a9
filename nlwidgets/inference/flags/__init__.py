"""Reasons to doubt a fit. One file for each code."""
