# The figures that the AdaME paper prints, by how the name of a recipe that rebuilds them starts.
# A row holds the paper's name, our method that answers to it, the split, and a figure per column.
# Our copy of the paper gives two figures in three cells of sentiment's AdaBoost-2. These add up
# to its means.

- recipes: [paper-4v9]
  source: Table 2 of the AdaME paper (digits, 4 against 9)
  unit: error
  note: >-
    The paper does not describe its data. Ours is a reconstruction, which takes domains 1, 2 and 3
    to be mnist, svhn, mnist-m. The paper's baselines use decision stumps; our dmsa uses AdaME's
    own experts.
  columns: [domain 1, domain 2, domain 3, uniform, worst]
  rows:
    - [AdaBoost-1, adaboost-mnist, test, 0.044 ± 0.007, 0.615 ± 0.012, 0.476 ± 0.022, 0.379 ± 0.008, 0.615 ± 0.012]
    - [AdaBoost-2, adaboost-svhn, test, 0.455 ± 0.014, 0.299 ± 0.011, 0.504 ± 0.015, 0.420 ± 0.011, 0.504 ± 0.015]
    - [AdaBoost-3, adaboost-mnist-m, test, 0.549 ± 0.034, 0.488 ± 0.015, 0.300 ± 0.013, 0.446 ± 0.013, 0.549 ± 0.034]
    - [AdaBoost-all, adaboost-all, test, 0.060 ± 0.009, 0.374 ± 0.015, 0.353 ± 0.012, 0.262 ± 0.009, 0.374 ± 0.015]
    - [DMSA, dmsa, test, 0.069 ± 0.005, 0.351 ± 0.012, 0.310 ± 0.011, 0.243 ± 0.009, 0.351 ± 0.015]
    - [MultiBoost, multiboost, test, 0.096 ± 0.008, 0.283 ± 0.028, 0.246 ± 0.014, 0.209 ± 0.013, 0.284 ± 0.027]
    - [AdaME, adame, test, 0.008 ± 0.003, 0.064 ± 0.007, 0.036 ± 0.005, 0.036 ± 0.002, 0.064 ± 0.007]

- recipes: [paper-1v7]
  source: Table 2 of the AdaME paper (digits, 1 against 7)
  unit: error
  note: >-
    The paper does not describe its data. Ours is a reconstruction, which takes domains 1, 2 and 3
    to be mnist, svhn, mnist-m. The paper's baselines use decision stumps; our dmsa uses AdaME's
    own experts.
  columns: [domain 1, domain 2, domain 3, uniform, worst]
  rows:
    - [AdaBoost-1, adaboost-mnist, test, 0.005 ± 0.002, 0.613 ± 0.007, 0.519 ± 0.012, 0.379 ± 0.004, 0.613 ± 0.007]
    - [AdaBoost-2, adaboost-svhn, test, 0.431 ± 0.022, 0.252 ± 0.009, 0.479 ± 0.012, 0.387 ± 0.010, 0.479 ± 0.012]
    - [AdaBoost-3, adaboost-mnist-m, test, 0.680 ± 0.031, 0.490 ± 0.014, 0.244 ± 0.012, 0.474 ± 0.013, 0.680 ± 0.031]
    - [AdaBoost-all, adaboost-all, test, 0.014 ± 0.003, 0.286 ± 0.010, 0.306 ± 0.012, 0.202 ± 0.005, 0.306 ± 0.011]
    - [DMSA, dmsa, test, 0.012 ± 0.003, 0.288 ± 0.017, 0.286 ± 0.015, 0.195 ± 0.013, 0.288 ± 0.017]
    - [MultiBoost, multiboost, test, 0.026 ± 0.004, 0.261 ± 0.013, 0.257 ± 0.015, 0.181 ± 0.005, 0.261 ± 0.011]
    - [AdaME, adame, test, 0.003 ± 0.002, 0.082 ± 0.005, 0.015 ± 0.004, 0.033 ± 0.002, 0.083 ± 0.005]

- recipes: [paper-sentiment]
  source: Table 2 of the AdaME paper (sentiment)
  unit: error
  note: >-
    The paper does not describe its data. Ours is a reconstruction, which takes domains 1, 2 and 3
    to be books, dvd, electronics. The paper's baselines use decision stumps; our dmsa uses
    AdaME's own experts. The paper names two rows AdaBoost-2, and AdaME's uniform error is not its
    row's mean.
  columns: [domain 1, domain 2, domain 3, uniform, worst]
  rows:
    - [AdaBoost-1, adaboost-books, test, 0.326 ± 0.019, 0.300 ± 0.008, 0.360 ± 0.017, 0.329 ± 0.017, 0.360 ± 0.019]
    - [AdaBoost-2, adaboost-dvd, test, 0.354 ± 0.020, 0.266 ± 0.009, 0.336 ± 0.017, 0.318 ± 0.019, 0.357 ± 0.019]
    - [AdaBoost-3, adaboost-electronics, test, 0.402 ± 0.015, 0.334 ± 0.008, 0.258 ± 0.015, 0.331 ± 0.019, 0.402 ± 0.018]
    - [AdaBoost-all, adaboost-all, test, 0.354 ± 0.020, 0.325 ± 0.011, 0.313 ± 0.022, 0.324 ± 0.021, 0.354 ± 0.016]
    - [DMSA, dmsa, test, 0.332 ± 0.021, 0.308 ± 0.017, 0.314 ± 0.015, 0.318 ± 0.019, 0.332 ± 0.021]
    - [MultiBoost, multiboost, test, 0.332 ± 0.027, 0.288 ± 0.018, 0.284 ± 0.027, 0.301 ± 0.027, 0.332 ± 0.024]
    - [AdaME, adame, test, 0.291 ± 0.014, 0.278 ± 0.020, 0.246 ± 0.017, 0.2662 ± 0.012, 0.296 ± 0.012]

- recipes: [paper-fashion]
  source: Table 2 of the AdaME paper (Fashion-MNIST)
  unit: error
  note: >-
    Not comparable: the paper does not name its domains, and ours are our own choice. The paper's
    baselines use decision stumps; our dmsa uses AdaME's own experts. AdaBoost-2's uniform error
    is a misprint.
  columns: [domain 1, domain 2, domain 3, uniform, worst]
  rows:
    - [AdaBoost-1, null, test, 0.015 ± 0.003, 0.251 ± 0.026, 0.602 ± 0.028, 0.288 ± 0.017, 0.602 ± 0.028]
    - [AdaBoost-2, null, test, 0.435 ± 0.007, 0.015 ± 0.002, 0.169 ± 0.012, 0.173 ± 0.003, 0.435 ± 0.007]
    - [AdaBoost-3, null, test, 0.311 ± 0.018, 0.097 ± 0.005, 0.014 ± 0.002, 0.140 ± 0.006, 0.311 ± 0.018]
    - [AdaBoost-all, adaboost-all, test, 0.036 ± 0.004, 0.020 ± 0.002, 0.025 ± 0.003, 0.027 ± 0.002, 0.036 ± 0.004]
    - [DMSA, dmsa, test, 0.033 ± 0.008, 0.015 ± 0.002, 0.022 ± 0.003, 0.023 ± 0.007, 0.033 ± 0.009]
    - [MultiBoost, multiboost, test, 0.028 ± 0.003, 0.015 ± 0.003, 0.022 ± 0.002, 0.021 ± 0.001, 0.028 ± 0.003]
    - [AdaME, adame, test, 0.006 ± 0.002, 0.001 ± 0.001, 0.001 ± 0.001, 0.003 ± 0.001, 0.006 ± 0.002]

- recipes: [paper-fmow, fmow]
  source: Table 1 of the AdaME paper
  unit: accuracy (%)
  note: >-
    Baseline is the WILDS paper's ERM; the published AdaNet and AdaME use NFNet-F0.
  columns: [acc_avg, acc_worst_region]
  rows:
    - [Baseline, erm, id_val, 61.2 ± 0.52, 59.2 ± 0.69]
    - [Baseline, erm, val, 59.5 ± 0.37, 48.9 ± 0.62]
    - [Baseline, erm, id_test, 59.7 ± 0.65, 58.3 ± 0.92]
    - [Baseline, erm, test, 53.0 ± 0.55, 32.3 ± 1.25]
    - [AdaNet, adanet, id_val, 72.67 ± 0.43, 67.71 ± 0.38]
    - [AdaNet, adanet, val, 64.47 ± 0.35, 52.80 ± 0.29]
    - [AdaNet, adanet, id_test, 72.84 ± 0.61, 65.68 ± 0.65]
    - [AdaNet, adanet, test, 57.64 ± 0.46, 39.79 ± 0.80]
    - [AdaME, adame, id_val, 73.04 ± 0.46, 68.39 ± 0.52]
    - [AdaME, adame, val, 65.02 ± 0.51, 53.18 ± 0.39]
    - [AdaME, adame, id_test, 72.97 ± 0.21, 66.41 ± 0.51]
    - [AdaME, adame, test, 58.19 ± 0.47, 40.46 ± 0.76]
