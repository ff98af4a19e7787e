description: "AltMin paper, Figure 3d: a small noiseless problem, with the convex relaxation ds_plus"
command: altmin
name: altmin_fig3d
repetitions: 15
data: {name: gaussian, n: 200, d: 20, m: 10, sigma: 0}
shuffle: {name: k_sparse}
methods: [altmin, rlus, l2_regularized, spectral, ds_plus]
sweep:
  shuffle.k: [100, 105, 110, 115, 120, 125, 130, 135, 140, 145, 150]
