# Handwritten digits from three sources, with small CNNs and a kernel machine. It needs no network.
# Command: adame init digits
# Cost: about 5 minutes and 1.3 GB on 2 cores.
# Expect: a worst-domain error of .02 to .03, for adame and for erm.
recipe: digits
replicates: [0]
methods: [erm, erm-ensemble, expert-*, adanet, q-ensemble, adame]
smoke: false
objective: error
costs: null
require: null
loss: squared
time_limit: null
data:
  source: digits
  path: null
  label: label
  domain: domain
  classes: null
  domains: null
  positive: null
split:
  folds: 2  # a third would cost half as much again, and more epochs are worth more
  scheme: crossfit
  test: 0.3
  holdout: 0.2
  seed: 0
  gap: 0.0
  max_domains: 8
  min_domain_rows: 1
  fit_rows: null
  develop: false
  leave_out: []
finetune:
  families:
    cnn:
      kind: cnn
      ignore_polarity: true
      augment: {shift: 0.06, scale: 0.1, rotate: 8}
      train: {epochs: 32, label_smoothing: 0.05, weight_decay: 0.05, warmup: 0.2}
      adapt: {epochs: 1.5, label_smoothing: 0.05}
    hog:
      kind: hog
      ignore_polarity: true
      landmarks: 1536
  focus: 1.0
  clip: 12.0
train_q:
  learner:
    kind: cnn
    width: 8
    depth: 1
    train: {epochs: 1}
    adapt: {epochs: 0.5}
distill:
  gamma: 0.5
  tau: 1.0
  train: true
  keep: better
boost:
  rounds: 6
  beta1: 0.001
  beta2: 0.001
  floor: 0.5
  weak_learner: {calls: 1, efforts: [1], fresh: false, focus: 0.75}
  cost_penalty: 0.0
  refit: false
  bounds: null
  baseline: none
  shrink: null
  tilt_gate: false
  refit_gate: true
  learning_curve: false
baselines:
  cross_fit: true
  extra_models: 0
  dro_step: 0.01
  stumps: 200
  student_effort: 2.0
tune:
  trials: 0
  by: held-out
evaluate:
  delta: 0.05
