description: The mixture's pair probabilities against the share of pairs that are right
command: altmin
name: mixture_calibration
seed: 0
repetitions: 100
data: {name: gaussian, n: 2000, d: 5, m: 1, snr: 50}
shuffle: {name: k_sparse, k: 600}
methods: [mixture]
metrics: [calibration, coverage, mismatch_rate]
sweep:
  data.m: [1, 3, 5]
