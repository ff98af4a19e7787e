description: "AltMin paper, Figure 3e: error in X with one response"
command: altmin
name: altmin_fig3e
repetitions: 15
data: {name: gaussian, n: 1000, d: 100, m: 1, snr: 100}
shuffle: {name: k_sparse}
methods: [altmin, altmin_restarts, stochastic_altmin, naive]
sweep:
  shuffle.k: [200, 300, 400, 500, 600, 700, 800]
