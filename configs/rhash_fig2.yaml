description: "RHash paper, Figure 2: the objective after each iteration of ADMM"
command: rhash
name: rhash_fig2
repetitions: 10
data: {name: mnist, train: 100, test: 100}
bits: 30
k: 10
methods:
  - rhash
  - {name: rhash, label: rhash_published, rho: 1, alpha_start: 1, alpha_end: 10, anchor: false}
metrics: [delta, convergence]
