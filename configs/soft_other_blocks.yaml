description: soft_altmin against AltMin on the same tables, shuffled within runs of rows instead
command: altmin
name: soft_other_blocks
repetitions: 3
shuffle: {name: r_local}
methods: [soft_altmin, altmin]
metrics: [relative_error_spectral]
sweep:
  data: [ftp, ames, scm, air_month_day, sarcos_test]
  shuffle.r: [3, 15, 60]
plot: {x: shuffle.r, log_x: true, log_y: [relative_error_spectral], reference: altmin}
