"""Random effects: the alternation, and the linear mixed model that it solves at each turn."""
