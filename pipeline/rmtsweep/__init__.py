"""Distributed parameter sweeps for random matrix theory in machine learning."""
