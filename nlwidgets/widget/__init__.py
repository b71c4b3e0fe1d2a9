"""`CurveFitter` and its panels: views that draw the workbench and send it edits."""
