"""The widget's whole behaviour, with no widget in it: one state, the edits to it, and undo."""
