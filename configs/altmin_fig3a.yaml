description: "AltMin paper, Figure 3a: mismatch rate against the block size r"
command: altmin
name: altmin_fig3a
repetitions: 15
data: {name: gaussian, n: 1000, d: 100, m: 50, snr: 100}
shuffle: {name: r_local}
# The naive fit overstates the noise, so l2_regularized does best with a small penalty.
methods: [altmin, rlus, {name: l2_regularized, penalty: 0.1}, spectral, biconvex, levsort]
sweep:
  shuffle.r: [10, 20, 50, 100, 125, 200, 250]
plot: {log_x: true}
