# @package _global_
# The top eigenvalue of white noise, centred and scaled, against the Tracy–Widom law.
defaults:
  - override /model: sample_covariance

grid:
  n: [25, 100, 400]
  ratio: 0.5
  k: 1
repeats: 2000
measures: [tracy_widom]
