"""Formulas: parse, differentiate, evaluate and print one whitelisted tree."""
