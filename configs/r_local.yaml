description: AltMin as the shuffled blocks grow, beside the naive fit and the oracle
command: altmin
name: r_local
seed: 0
repetitions: 15
data: {name: gaussian, n: 1000, d: 100, m: 50, snr: 100}
shuffle: {name: r_local, r: 100}
methods: [altmin, naive, oracle]
sweep:
  shuffle.r: [10, 20, 50, 100, 125, 200, 250]
