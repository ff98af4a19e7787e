description: nnhash against ITQ on training sets of 30 to 300 points
command: rhash
name: nnhash_small
repetitions: 4
data: {name: digits, test: 700}
bits: 32
k: 20
methods: [nnhash, itq]
metrics: [map]
sweep:
  data.name: [random, squares, digits, mnist, sift]
  data.train: [30, 100, 300]
plot: {x: data.train, log_x: true, reference: itq}
