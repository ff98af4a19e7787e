description: "RHash paper, Figure 3: distortion, MAP and Kendall tau on 100 training points"
command: rhash
name: rhash_fig3
repetitions: 5
data: {name: mnist, train: 100, test: 100}
k: 10
methods:
  - rhash
  - rhash_cg
  - rhash_smooth
  - &published
    {name: rhash, label: rhash_published, rho: 1, alpha_start: 1, alpha_end: 10, anchor: false}
  # The paper scores neighbours after training on the nearest 5% and farthest 2% of pairs.
  - {<<: *published, label: rhash_published_bre, pairs: bre}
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
metrics: [delta, map_train, kendall_tau]
plot: {x: bits, reference: rhash}
