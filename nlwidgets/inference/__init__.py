"""What the estimates allow one to say: intervals, tests, diagnostics and flags."""
