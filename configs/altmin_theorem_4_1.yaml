description: "AltMin paper, Theorem 4.1: the collapsed start's relative error is about sqrt(1 - s/d)"
command: altmin
name: altmin_theorem_4_1
repetitions: 15
data: {name: gaussian, n: 1000, d: 100, m: 50, sigma: 0}
shuffle: {name: r_local}
methods: [collapsed]
sweep:
  shuffle.r: [5, 10, 11, 12, 14, 17, 20, 25, 40, 50, 100, 250, 500]
metrics: [relative_error, predicted_relative_error]
plot: {log_x: true}
