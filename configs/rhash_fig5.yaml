description: "RHash paper, Figure 5: MAP with 1000 training points (sift and mnist stand in)"
command: rhash
name: rhash_fig5
repetitions: 5
data: {name: mnist, train: 1000, test: 1000}
k: 50
methods:
  # Chosen for MAP at 30 bits on rows held out from the training files; no test row took part.
  - name: rhash_cg
    near_share: 0.035
    targets: squared
    components: 26
    start: itq
    rho: 3e-5
    eta: 0.02
    alpha_start: 2.4
    alpha_end: 7
    iterations: 20
    batch_size: 200000
    max_rounds: 1
  - name: rhash_cg
    label: rhash_cg_published
    pairs: bre
    rho: 1
    alpha_start: 1
    alpha_end: 10
    anchor: false
    iterations: 40
    max_rounds: 5
  - itq
  - isohash
  - sgh
  - bre
  - {name: agh, layers: 2}
  - sh
  - mdsh
  - {name: shd, ranking: hamming}
  - cbe
  - pcah
  - lsh
sweep:
  data.name: [sift, mnist]
  "bits, methods.rhash_cg.components": [[16, 16], [30, 26], [64, 48]]
metrics: [map]
plot: {x: bits, reference: itq}
