# The paper's Table 2, sentiment, with self-attention networks alone (a reconstruction).
# Command: adame init sentiment --recipe paper-sentiment --data sentiment.parquet
# Cost: not measured yet.
recipe: paper-sentiment
replicates: [0, 1, 2]
methods: [adaboost-*, adaboost-all, dmsa, multiboost, erm, erm-ensemble, group-dro, dfr, adanet, q-ensemble, adame-figure2, adame]
smoke: false
data:
  source: paper-sentiment
  domains: [books, dvd, electronics]
  path: sentiment.parquet
  label: label
  domain: domain
  classes: null
finetune:
  families:
    attention: {kind: attention, adapt: {epochs: 1}}
  focus: 1.0
  clip: 12.0
train_q:
  learner: {kind: attention, max_tokens: 128, train: {epochs: 2}, adapt: {epochs: 0.5}}
boost:
  floor: 0.5
  weak_learner: {calls: 1, efforts: [1], fresh: true, focus: 0.75}
  rounds: 6
  beta1: 0.001
  beta2: 0.001
  bounds: null
  refit_gate: true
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
baselines:
  extra_models: 0
  dro_step: 0.01
  stumps: 200
  student_effort: 2.0
evaluate:
  delta: 0.05
