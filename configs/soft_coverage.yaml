description: How often soft_altmin's 95% intervals hold the truth, with blocks of 2 to 10 rows
command: altmin
name: soft_coverage
repetitions: 500
data: {name: gaussian, n: 600, d: 5, m: 1}
shuffle: {name: r_local, r: 10, r_min: 2}
methods: [soft_altmin]
metrics: [coverage, relative_error]
sweep:
  "data.m, data.sigma, data.noise_df": [[1, 0.5, null], [3, 0.5, null], [1, 2, null], [3, 1, 3]]
