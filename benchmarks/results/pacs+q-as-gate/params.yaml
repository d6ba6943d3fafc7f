# Your own images: kernel heads on two frozen encoders and on learnt patches, under one gate.
# Command: adame init photos --data photos/
# Cost: for 10,000 images, 23 CPU minutes to encode them once, then about 8 per replicate.
recipe: images
methods: [adame]
data:
  source: files
  path: pacs.parquet
  label: label
  domain: domain
  classes: null
  domains: null
smoke: false
split:
  folds: 5
  scheme: crossfit
  test: 0.3
  holdout: 0.2
  seed: 0
  max_domains: 8
  develop: false
finetune:
  contend: 1.5
  families:
    dino:  # Encoding time grows with the square of size. Give Q the same size and layers.
      kind: frozen
      model: facebook/dinov2-small
      size: 182
      layers: 2
      head: rbf
      landmarks: 2048
      penalty: 0.1
    resnet: {kind: frozen, model: resnet18.a1_in1k, size: 96, head: rbf, penalty: 0.1}
    patches: {kind: patches, filters: 32, landmarks: 1024}
  focus: 1.0
  clip: 12.0
train_q:
  learner: {kind: frozen, model: facebook/dinov2-small, size: 182, layers: 2}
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
  extra_models: 20
  dro_step: 0.01
  stumps: 200
  student_effort: 2.0
distill:
  gamma: 0
  tau: 1.0
  keep: better
evaluate:
  delta: 0.05
