"""Many copies of a circuit side by side on one chip."""
