"""From a spec and data to estimates."""
