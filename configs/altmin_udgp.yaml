description: "Points on a line from distances that are labelled by one end only, against the noise"
command: altmin
name: altmin_udgp
repetitions: 15
data: {name: udgp, points: 50}
shuffle: {name: blocks}
methods: [altmin, collapsed, rlus, l2_regularized, naive, oracle]
sweep:
  data.sigma: [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1]
metrics: [relative_error, mismatch_rate]
plot: {log_x: true, log_y: [relative_error]}
