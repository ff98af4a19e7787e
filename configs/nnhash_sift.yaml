description: nnhash against ITQ on SIFT from 16 to 128 bits, with and without its hidden layer
command: rhash
name: nnhash_sift
repetitions: 3
data: {name: sift, train: 25000, test: 10000}
bits: [16, 32, 64, 128]
k: 50
methods: [nnhash, {name: nnhash, hidden: 0, label: nnhash_linear}, itq, lsh]
metrics: [map]
plot: {x: bits, log_x: true, reference: itq}
