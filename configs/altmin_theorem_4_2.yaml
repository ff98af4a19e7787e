description: "AltMin paper, Theorem 4.2: for any B, the collapsed start's error per column is about sqrt(d - s)"
command: altmin
name: altmin_theorem_4_2
repetitions: 15
# The 200 columns of X are 200 random draws against one B, which is not Gaussian.
data: {name: uniform, n: 1000, m: 200, sigma: 0}
shuffle: {name: r_local, r: 50}  # s = 20 blocks
methods: [collapsed]
sweep:
  data.d: [10, 20, 22, 25, 30, 40, 60, 80, 120, 160, 200]
metrics: [column_error, predicted_column_error]
