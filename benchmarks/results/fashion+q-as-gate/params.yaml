# The paper's Table 2, Fashion-MNIST, on three pairs of garments of our choice (not comparable).
# Command: adame init fashion --recipe paper-fashion [--data FOLDER_OF_IDX_FILES]
# Cost: about 7 CPU minutes per replicate.
recipe: paper-fashion
replicates: [0, 1, 2]
methods: [adame]
smoke: false
data:
  source: paper-fashion
  max_per_domain: 3500  # a quarter of the rows; null keeps all
  path: /usr/share/datasets/fashion-mnist
  label: label
  domain: domain
  classes: null
  domains: null
split:
  folds: 5
  scheme: crossfit
  test: 0.3
  holdout: 0.2
  seed: 0
  max_domains: 8
  develop: false
finetune:
  families:
    hog: {kind: hog, penalty: 0.1, adapt_penalty: 0.1}
    patches: {kind: patches, size: 28, side: 4, filters: 48, cells: 6, penalty: 0.1}
    resnet: {kind: frozen, model: resnet18.a1_in1k, size: 96, head: rbf, penalty: 0.1}
  focus: 1.0
  clip: 12.0
train_q:
  learner: {kind: patches, size: 28, side: 4, filters: 24, cells: 6, landmarks: 1024}
boost:
  floor: 0.5
  weak_learner: {calls: 1, efforts: [0.5, 2], fresh: true, focus: 0.75}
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
distill:
  gamma: 0
  tau: 1.0
  keep: better
evaluate:
  delta: 0.05
