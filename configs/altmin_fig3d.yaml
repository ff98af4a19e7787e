description: "AltMin paper, Figure 3d: a small noiseless problem, with the convex relaxation ds_plus"
command: altmin
name: altmin_fig3d
repetitions: 15
data: {name: gaussian, n: 200, d: 20, m: 10, sigma: 0}
shuffle: {name: k_sparse}
# The naive fit overstates the noise, so l2_regularized does best with a small penalty.
methods: [altmin, rlus, {name: l2_regularized, penalty: 0.1}, spectral, ds_plus]
sweep:
  shuffle.k: [100, 105, 110, 115, 120, 125, 130, 135, 140, 145, 150]
