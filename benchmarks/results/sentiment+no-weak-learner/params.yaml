# Your own texts: heads on a frozen pretrained encoder, and word n-grams, under one gate.
# Command: adame init reviews --data reviews.parquet
# Cost: for 6,000 reviews, 11 CPU minutes to encode them once, then about 1 per replicate.
recipe: text
methods: [adame]
data:
  source: files
  domains: [books, dvd, electronics]
  path: sentiment.parquet
  label: label
  domain: domain
  classes: null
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
  families:
    e5: {kind: frozen, model: intfloat/e5-small-v2}
    tfidf: {kind: tfidf}
  focus: 1.0
  clip: 12.0
train_q:
  learner: {kind: frozen, model: intfloat/e5-small-v2}
boost:
  floor: 0.5
  weak_learner:
    calls: 0
    efforts: [1.0, 3.0]
    fresh: true
    focus: 0.75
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
  gamma: 0.5
  tau: 1.0
  keep: better
evaluate:
  delta: 0.05
