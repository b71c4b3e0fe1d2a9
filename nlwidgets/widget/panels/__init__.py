"""Each panel is a function from the workbench to markup, whose controls name the edit they send."""
