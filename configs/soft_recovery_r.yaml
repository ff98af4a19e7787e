description: How large a block soft_altmin can unshuffle, in the setting of Figure 3a
command: altmin
name: soft_recovery_r
repetitions: 15
data: {name: gaussian, n: 1000, d: 100, m: 50, snr: 100}
shuffle: {name: r_local}
methods: [soft_altmin, altmin]
metrics: [mismatch_rate, relative_error]
sweep:
  shuffle.r: [125, 200, 250, 500, 1000]
plot: {log_x: true, reference: altmin}
