description: "AltMin paper, Figure 3b: mismatch rate against the number of displaced rows k"
command: altmin
name: altmin_fig3b
repetitions: 15
data: {name: gaussian, n: 1000, d: 100, m: 50, snr: 100}
shuffle: {name: k_sparse}
# The naive fit overstates the noise, so l2_regularized does best with a small penalty.
methods: [altmin, rlus, {name: l2_regularized, penalty: 0.1}, spectral, biconvex, levsort]
sweep:
  shuffle.k: [600, 650, 700, 750, 800, 850, 900]
