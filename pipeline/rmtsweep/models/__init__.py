"""Models: the matrices built from a draw."""
