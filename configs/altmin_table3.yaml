description: "AltMin paper, Table 3: real tables shuffled within blocks (add --dataset scs for that row)"
command: altmin
name: altmin_table3
repetitions: 15
shuffle: {name: blocks}
methods:
  - oracle
  - naive
  - rlus
  - l2_regularized
  - {name: l2_regularized, penalty: 0.1, label: l2_small_penalty}
  - altmin_k
  - altmin
metrics: [r2, relative_error_spectral, relative_error, mismatch_rate]
sweep:
  data: [ftp, ames, scm, air_month_day, air_day_hour, sarcos_test]
