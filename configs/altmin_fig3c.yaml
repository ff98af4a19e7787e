description: "AltMin paper, Figure 3c: as 3b, with features uniform on [0, 1]"
command: altmin
name: altmin_fig3c
repetitions: 15
data: {name: uniform, n: 1000, d: 100, m: 50, snr: 100}
shuffle: {name: k_sparse}
methods: [altmin, rlus, l2_regularized, spectral, biconvex, levsort]
sweep:
  shuffle.k: [600, 650, 700, 750, 800, 850, 900]
