description: How many displaced rows soft_altmin can put back, in the settings of Figures 3b and 3c
command: altmin
name: soft_recovery_k
repetitions: 15
data: {name: gaussian, n: 1000, d: 100, m: 50, snr: 100}
shuffle: {name: k_sparse}
methods: [soft_altmin, altmin]
metrics: [mismatch_rate, relative_error]
sweep:
  "data.name, shuffle.k":
    [[gaussian, 850], [gaussian, 925], [gaussian, 950], [gaussian, 980], [uniform, 925], [uniform, 950]]
plot: {x: shuffle.k, reference: altmin}
