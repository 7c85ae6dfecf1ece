# @package _global_
# The least-squares SVM with a Gaussian kernel on two Gaussian classes, by bandwidth and ridge.
defaults:
  - override /model: distance_kernel

grid:
  n: 256
  p: 256
  mean_gap: 3
  bandwidth: [0.5, 1, 2, 4]
  n_test: 512
  ridge: {geomspace: [0.001, 100, 11]}
repeats: 20
measures: [ridge, ridge_theory]
