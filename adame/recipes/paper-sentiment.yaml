# The paper's Table 2, sentiment, with self-attention networks alone (a reconstruction).
# Command: adame init sentiment --recipe paper-sentiment --data sentiment.parquet
# Cost: 8 CPU minutes for the three replicates, on 6,000 reviews.
recipe: paper-sentiment
replicates: [0, 1, 2]
methods:
  [adaboost-*, adaboost-all, dmsa, multiboost, erm, erm-ensemble, group-dro, dfr, adanet,
   q-ensemble, adame-figure2, adame]
data:
  source: paper-sentiment
  domains: [books, dvd, electronics]
finetune:
  families:
    attention: {kind: attention, adapt: {epochs: 1}}
train_q:
  learner: {kind: attention, max_tokens: 128, train: {epochs: 2}, adapt: {epochs: 0.5}}
boost:
  floor: 0.5
  weak_learner: {calls: 1, efforts: [1]}
