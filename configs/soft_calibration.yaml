description: soft_altmin's pair probabilities against the share of pairs that are right
command: altmin
name: soft_calibration
repetitions: 30
data: {name: gaussian, n: 600, d: 5, m: 1, sigma: 0.5}
methods: [soft_altmin]
metrics: [calibration, coverage, mismatch_rate]
sweep:
  data.m: [1, 3]
  shuffle: [{name: r_local, r: 10, r_min: 2}, {name: r_local, r: 30}, {name: k_sparse, k: 180}]
plot: {x: data.m}
