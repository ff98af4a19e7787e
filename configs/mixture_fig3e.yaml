description: The mixture on Figure 3e's problem, one response with k rows displaced
command: altmin
name: mixture_fig3e
seed: 0
repetitions: 15
data: {name: gaussian, n: 1000, d: 100, m: 1, snr: 100}
shuffle: {name: k_sparse, k: 600}
methods: [mixture, altmin, naive, oracle]
metrics: [relative_error, mismatch_rate, coverage]
sweep:
  shuffle.k: [200, 300, 400, 500, 600, 700, 800]
plot: {log_y: [relative_error]}
