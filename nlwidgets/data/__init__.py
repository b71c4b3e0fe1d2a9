"""From a dataframe, as people really have it, to checked arrays."""
