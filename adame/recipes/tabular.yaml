# Your own table: LightGBM, a linear model, a network and extra trees under one gate.
# Command: adame init heart --data heart.csv --set data.label=disease --set data.domain=hospital
# Cost: 5 to 40 CPU seconds to fit 6,000 rows, and more for the baselines; init prices your table.
# Expect: about the worst-domain error of tuned LightGBM; docs/benchmarks.md has the figures.
recipe: tabular
methods: [erm, erm-ensemble, group-dro, adanet, q-ensemble, adame]
data:
  source: files
  whole_row: true  # texts and images beside the other columns get members of their own
split:
  folds: 3  # they only weigh the members, which are then refitted on all rows
  max_domains: 101  # a told family gives any number of experts for the price of one
  min_domain_rows: 30
  fit_rows: 30000  # each is scored once for each domain
finetune:
  families:  # under a time_limit, in this order
    trees: {kind: trees}
    linear: {kind: linear, loosen: true}
    mlp: {kind: mlp}
    extra-trees: {kind: extra-trees, trees: 32}
  told: [trees, mlp, extra-trees]  # the linear model adapts an expert to each domain's own rows
train_q:
  learner: {kind: mlp, width: 64, steps: 1200}
distill:
  train: false
boost:
  rounds: 3
  beta1: 0
  cost_penalty: 0.002
  refit: true
  shrink: 2000  # tables often have small domains, whose losses are too noisy to chase alone
  tilt_gate: true
  weak_learner: {calls: 0}
  learning_curve: true
baselines:
  cross_fit: true
