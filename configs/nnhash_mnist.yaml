description: nnhash against ITQ on all of MNIST, 30 bits, k = 500
command: rhash
name: nnhash_mnist
repetitions: 3
data: {name: mnist, train: 60000, test: 10000}
bits: 30
k: 500
methods: [nnhash, itq, lsh]
metrics: [map, map_ranked]
