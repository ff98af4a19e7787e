description: "RHash paper, Figure 1: how far the l2 and l-infinity optima move under noise"
command: rhash
name: rhash_fig1
repetitions: 100
data: {name: mnist_plane, train: 100, test: 200}
metric: euclidean
bits: 1
k: 5
# The paper's text fits either reading: the loss of the bit, or of the projection behind it.
methods:
  - {name: grid_search, label: l2_binary, loss: l2}
  - {name: grid_search, label: linf_binary, loss: linf}
  - {name: grid_search, label: l2_real, loss: l2, binary: false}
  - {name: grid_search, label: linf_real, loss: linf, binary: false}
sweep:
  noise: [0.01, 0.03, 0.1, 0.3]
metrics: [drift, map_train]
plot: {log_x: true}
