description: "RHash paper, Theorem 1: a query whose k-order gap exceeds 2 delta keeps its neighbours"
command: rhash
name: rhash_theorem_1
repetitions: 5
data: {name: gaussian_mixture, train: 100, test: 100, components: 25}
bits: 64
k: 3
methods: [rhash, itq, lsh]
sweep:
  data.spread: [0.05, 0.2, 0.5, 1.0, 2.5]
metrics: [all_kept, predicted_all_kept, delta, kept_by_gap]
plot: {log_x: true}
