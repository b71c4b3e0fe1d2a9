"""Timings beside other programs, and simulations. None of this is a test."""
