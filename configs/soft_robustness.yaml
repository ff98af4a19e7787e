description: soft_altmin against AltMin from little noise to much, with light and heavy tails
command: altmin
name: soft_robustness
repetitions: 15
data: {name: gaussian, n: 300, d: 6, m: 1}
methods: [soft_altmin, altmin, oracle]
metrics: [relative_error, mismatch_rate]
sweep:
  data.snr: [1, 100, 1e4, 1e8]
  data.m: [1, 3]
  data.noise_df: [null, 2.1]
  shuffle: [{name: r_local, r: 5}, {name: r_local, r: 30}, {name: k_sparse, k: 120}]
plot: {x: data.snr, log_x: true, log_y: [relative_error], reference: altmin}
