"""Functions that users bring: activations, data sources and measures."""
