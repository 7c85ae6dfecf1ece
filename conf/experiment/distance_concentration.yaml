# @package _global_
# As p grows all distances collapse to one value, and the top eigenvector still finds the classes.
defaults:
  - override /model: distance_kernel

grid:
  n: 500
  p: [5, 10, 25, 50, 100, 250, 500, 1000]
  mean_gap: 4
repeats: 20
measures: [spectrum, clustering, eigenvectors, distances, bayes]
