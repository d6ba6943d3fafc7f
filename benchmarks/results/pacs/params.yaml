# Your own images: a fine-tuned timm model, a frozen encoder and a kernel machine under one gate.
# Command: adame init photos --data photos/
# Cost: not measured yet.
recipe: images
methods: [erm, erm-ensemble, group-dro, dfr, adanet, q-ensemble, dmsa, adame-figure2, adame]
data:
  source: files
  path: pacs.parquet
  label: label
  domain: domain
  classes: null
  domains: null
smoke: false
finetune:
  contend: 1.5
  families: {dino: {kind: frozen, model: facebook/dinov2-small, head: rbf, landmarks: 2048, penalty: 0.1}}
  focus: 1.0
  clip: 12.0
train_q:
  learner: {kind: frozen, model: facebook/dinov2-small}
boost:
  floor: 0.5
  weak_learner: {calls: 1, efforts: [0.3], focus: 1, fresh: true}
  rounds: 6
  beta1: 0.001
  beta2: 0.001
  bounds: null
  refit_gate: true
replicates: [0, 1, 2]
baselines:
  extra_models: 2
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
