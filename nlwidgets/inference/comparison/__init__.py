"""Comparing models with each other, and groups with each other."""
