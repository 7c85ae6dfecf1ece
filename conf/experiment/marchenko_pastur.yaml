# @package _global_
# The sample covariance of white noise against the Marčenko–Pastur law, at c = p/n of 2, 1, 0.5 and 0.01.
defaults:
  - override /model: sample_covariance

grid:
  n: [250, 500, 1000, 50000]
  p: 500
  k: 1
repeats: 5
measures: [spectrum, theory]
