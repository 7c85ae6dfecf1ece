# @package _global_
# Which activation finds classes that differ in means, and which in covariances.
grid:
  n: [128, 256]
  p: [128, 512]
  mean_gap: [0, 2, 4, 6]
  trace_gap: [0, 4]
  activation: [linear, relu, abs]
repeats: 20
measures: [spectrum, clustering, eigenvectors, theory]
