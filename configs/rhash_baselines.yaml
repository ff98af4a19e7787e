description: The eleven hashing baselines, and the variants behind their default settings.
command: rhash
name: rhash_baselines
seed: 900
repetitions: 5
data: {name: mnist, train: 1000, test: 1000}
bits: 30
k: 50
metrics: [map, delta]
methods:
  - lsh
  - pcah
  - itq
  - isohash
  - sh
  - sgh
  - mdsh
  - {name: mdsh, label: mdsh_sigma_0_1, sigma: 0.1}
  - {name: mdsh, label: mdsh_hamming, ranking: hamming}
  - agh
  - {name: agh, label: agh_two_layers, layers: 2}
  - {name: agh, label: agh_two_nearest, nearest_anchors: 2}
  - shd
  - {name: shd, label: shd_hamming, ranking: hamming}
  - cbe
  - {name: cbe, label: cbe_random, optimise: false}
  - bre
  - {name: bre, label: bre_near_far, pairs: bre}
sweep:
  data.name: [mnist, sift]
