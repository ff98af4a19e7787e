description: "RHash paper, Figure 4: distortion on 100 held-out points"
command: rhash
name: rhash_fig4
repetitions: 5
data: {name: mnist, train: 100, test: 100}
k: 10
methods:
  - rhash
  - rhash_cg
  - rhash_smooth
  - {name: rhash, label: rhash_published, rho: 1, alpha_start: 1, alpha_end: 10, anchor: false}
  # Where a baseline has variants, this is the one that suits distortion.
  - itq
  - isohash
  - sgh
  - {name: bre, pairs: all}
  - agh
  - sh
  - mdsh
  - {name: shd, ranking: hamming}
  - {name: cbe, optimise: false}
  - pcah
  - lsh
sweep:
  data.name: [random, squares, mnist]
  bits: [1, 5, 10, 20, 30, 50, 70]
metrics: [delta_test]
plot: {x: bits, reference: rhash}
