# @package _global_
# Under gradient flow on noisy labels the test error falls, and rises again as the noise is fitted.
grid:
  n: 256
  p: 256
  mean_gap: 4
  activation: linear
  target_noise: [0, 0.5]
  time: {geomspace: [0.01, 100, 21]}
repeats: 20
measures: [gradient_flow, gradient_flow_theory]
