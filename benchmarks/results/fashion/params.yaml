# The paper's Table 2, Fashion-MNIST, on three pairs of garments of our choice (not comparable).
# Command: adame init fashion --recipe paper-fashion [--data FOLDER_OF_IDX_FILES]
# Cost: not measured yet.
recipe: paper-fashion
replicates: [0, 1]
methods: [adaboost-*, adaboost-all, dmsa, multiboost, erm, erm-ensemble, group-dro, dfr, adanet, q-ensemble, adame-figure2, adame]
smoke: false
data:
  source: paper-fashion
  max_per_domain: 3500  # a quarter of the rows; null keeps all
  path: /usr/share/datasets/fashion-mnist
  label: label
  domain: domain
  classes: null
  domains: null
finetune:
  families:
    cnn:
      kind: cnn
      size: 28
      augment: {shift: 0.04, flip_horizontal: true}
      train: {epochs: 5, label_smoothing: 0.05, weight_decay: 0.05, warmup: 0.2}
      adapt: {epochs: 4, label_smoothing: 0.05}
    hog: {kind: hog, penalty: 0.1, adapt_penalty: 0.1}
  focus: 1.0
  clip: 12.0
train_q:
  learner: {kind: hog, landmarks: 512}
boost:
  floor: 0.5
  weak_learner: {calls: 1, efforts: [0.5, 2], fresh: true, focus: 0.75}
  rounds: 6
  beta1: 0.001
  beta2: 0.001
  bounds: null
  refit_gate: true
baselines:
  extra_models: 4  # these differ only in their landmarks
  dro_step: 0.01
  stumps: 200
  student_effort: 2.0
split:
  scheme: crossfit
  folds: 3
  test: 0.3
  holdout: 0.2
  seed: 0
  max_domains: 8
  develop: false
distill:
  gamma: 0.5
  tau: 1.0
  keep: better
evaluate:
  delta: 0.05
