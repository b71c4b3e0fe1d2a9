"""Quick ways to tell which fits and coefficients need a whole profile."""
