"""Random effects: the alternation, its linear mixed model, and each unit's exact posterior."""
