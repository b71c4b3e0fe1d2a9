"""Wald, profile and percentile limits."""
