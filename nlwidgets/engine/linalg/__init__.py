"""Many small linear systems at once."""
