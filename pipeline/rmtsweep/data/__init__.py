"""Data sources: what a trial draws its samples from."""
