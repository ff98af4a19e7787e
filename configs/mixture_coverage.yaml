description: How often the mixture's 95% intervals hold the true coefficients
command: altmin
name: mixture_coverage
seed: 0
repetitions: 500
data: {name: gaussian, n: 1000, d: 5, m: 1, sigma: 0.5, coefficients: [1, -1, 0.5, 0, 2]}
shuffle: {name: k_sparse, k: 300}
methods: [mixture]
metrics: [coverage, relative_error]
sweep:
  shuffle.k: [0, 100, 300, 600]
