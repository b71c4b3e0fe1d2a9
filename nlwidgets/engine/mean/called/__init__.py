"""A Python function that cannot be traced, and so is called: its rows, slopes and hints."""
