description: "AltMin paper, Theorem 4.5: the identity start's relative error, under its bound of order sqrt(k/n)"
command: altmin
name: altmin_theorem_4_5
repetitions: 15
data: {name: gaussian, n: 5000, d: 50, m: 10, sigma: 0}
shuffle: {name: k_sparse}
methods: [naive]
sweep:
  shuffle.k: [2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000]
metrics: [relative_error, predicted_relative_error]
plot: {log_x: true, log_y: [relative_error]}
