"""Systems of differential equations: from their trees to their states and sensitivities."""
