description: "Robustness of 30-bit hashers to noise on their training vectors"
command: rhash
name: rhash_noise
repetitions: 5
data: {name: mnist, train: 300, test: 1000}
bits: 30
k: 50
methods:
  - rhash
  - {name: rhash, label: rhash_published, rho: 1, alpha_start: 1, alpha_end: 10, anchor: false}
  - rhash_smooth
  - itq
  - isohash
  - sgh
  - bre
  - pcah
  - lsh
sweep:
  noise: [0.01, 0.1, 0.5, 1.0]
metrics: [drift, delta, delta_test, map]
plot: {log_x: true, reference: itq}
