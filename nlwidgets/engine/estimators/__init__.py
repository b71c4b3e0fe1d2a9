"""From a `Problem` to a `Solution`. Begin with `pipeline.py`."""
