# @package _global_
# Two means by two covariances: only an activation that sees both finds all four classes.
data:
  layout: crossed

grid:
  n: 256
  p: 512
  k: 4
  mean_gap: 7.07
  trace_gap: 15
  activation: [linear, sign, erf, abs, cos, relu]
repeats: 20
measures: [spectrum, clustering, eigenvectors, statistics, bayes, theory]
