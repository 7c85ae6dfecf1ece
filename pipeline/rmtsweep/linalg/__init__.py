"""Symmetric matrices and their eigenproblems."""
