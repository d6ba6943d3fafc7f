# The paper's Table 2, digits 4 against 9, on MNIST, MNIST-M and SVHN (a reconstruction).
# Command: adame init 4v9 --recipe paper-4v9 [--data digits.parquet]
# Cost: 31 CPU minutes for the three replicates, on 5,575 images.
recipe: paper-4v9
replicates: [0, 1, 2]
methods: [adame]
smoke: false
data:
  source: paper-digits
  classes: ["4", "9"]
  path: digits.parquet
  label: label
  domain: domain
  domains: null
finetune:
  families:
    cnn:
      kind: cnn
      ignore_polarity: true
      augment: {shift: 0.06, scale: 0.1, rotate: 8}
      train: {epochs: 10, label_smoothing: 0.05, weight_decay: 0.05, warmup: 0.2}
      adapt: {epochs: 4, label_smoothing: 0.05}
    hog: {kind: hog, ignore_polarity: true}
    patches: {kind: patches, side: 9, filters: 128, ignore_polarity: true}
    resnet: {kind: frozen, model: resnet18.a1_in1k, size: 96, head: rbf, penalty: 0.1}
  focus: 1.0
  clip: 12.0
train_q:
  learner: {kind: cnn, width: 8, depth: 1, train: {epochs: 1}, adapt: {epochs: 0.5}}
boost:
  floor: 0.5
  weak_learner: {calls: 1, efforts: [0.5, 2], fresh: false, focus: 0.75}
  rounds: 6
  beta1: 0.001
  beta2: 0.001
  bounds: null
  refit_gate: true
baselines:
  extra_models: 40
  dro_step: 0.01
  stumps: 200
  student_effort: 2.0
split:
  scheme: train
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
