command: altmin
name: stored
description: ''
seed: 0
repetitions: 2
threads: 1
time_limit: null
metrics: [relative_error, r2]
data: {name: gaussian, n: 20, d: 2, m: 2, snr: 100.0, sigma: null, noise_df: null,
  coefficients: null}
shuffle: {name: r_local, r_min: null}
methods:
- {name: naive, label: naive}
- {name: oracle, label: oracle}
sweep:
  shuffle.r: [2, 5]
plot:
  x: null
  log_x: false
  log_y: []
  reference: null
