description: soft_altmin against AltMin on the real tables of the paper's Table 3
command: altmin
name: soft_table3
repetitions: 15
shuffle: {name: blocks}
methods: [soft_altmin, altmin]
metrics: [relative_error_spectral, r2, mismatch_rate, iterations]
sweep:
  data: [ftp, ames, scm, air_month_day, air_day_hour, sarcos_test]
plot: {reference: altmin}
