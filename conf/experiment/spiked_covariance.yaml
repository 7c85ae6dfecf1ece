# @package _global_
# The top eigenvalue and its overlap across the transition of a spiked covariance, which is at spike = √ratio.
defaults:
  - override /model: sample_covariance

grid:
  n: 512
  ratio: [0.25, 1]
  spike: {linspace: [0.1, 3, 30]}
  k: 1
repeats: 10
measures: [spectrum, overlap, theory]
