"""Batched optimisers. They see arrays, and know nothing of formulas or tables."""
