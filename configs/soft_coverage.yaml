description: How often soft_altmin's 95% intervals hold the truth, with blocks of 2 to 10 rows
command: altmin
name: soft_coverage
repetitions: 500
shuffle: {name: r_local, r: 10, r_min: 2}
methods: [soft_altmin]
metrics: [coverage, relative_error]
sweep:
  data:
    - {name: gaussian, n: 600, d: 5, m: 1, sigma: 0.5}
    - {name: gaussian, n: 600, d: 5, m: 3, sigma: 0.5}
    - {name: gaussian, n: 600, d: 5, m: 1, sigma: 2}
    - {name: gaussian, n: 600, d: 5, m: 3, sigma: 1, noise_df: 3}
