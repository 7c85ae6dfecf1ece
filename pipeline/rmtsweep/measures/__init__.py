"""Measures: what is computed from each trial. Each module here that defines one registers it."""
