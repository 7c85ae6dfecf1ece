# @package _global_
# The centred kernel nears its asymptotic equivalent as n and p grow together.
# For the distance kernel add: model=distance_kernel grid.activation=null
grid:
  n: [128, 256, 512, 1024, 2048]
  ratio: 2
  mean_gap: 3
  trace_gap: 3
  correlation: 0.5
  activation: [relu, sign, abs, erf]
repeats: 5
measures: [spectrum, statistics, equivalent]
