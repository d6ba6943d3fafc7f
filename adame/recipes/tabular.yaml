# Your own table: linear models, gradient-boosted trees and forests under one gate.
# Command: adame init heart --data heart.csv --set data.label=disease --set data.domain=hospital
# Cost: 80 CPU seconds for the 920 rows of heart.csv.
# Expect: a worst-domain error near that of tuned gradient boosting; docs/models.md has the figures.
recipe: tabular
methods: [erm, erm-ensemble, group-dro, adanet, q-ensemble, adame]
data:
  source: files
  whole_row: true  # texts and images beside the other columns get members of their own
finetune:
  families:
    linear: {kind: linear}
    trees: {kind: trees}
    forest: {kind: forest}
train_q:
  learner: {kind: trees}
boost:
  floor: 0.5  # tables often have small domains, whose losses are too noisy to chase alone
