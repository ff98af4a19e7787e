description: "Robustness of 30-bit hashers to noise on their training vectors"
command: rhash
name: rhash_noise
repetitions: 3
data: {name: mnist, train: 200, test: 500}
bits: 30
k: 25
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
  noise: [0.01, 0.1, 1.0]
metrics: [drift, delta, delta_test, map]
plot: {log_x: true, reference: itq}
