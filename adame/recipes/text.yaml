# Your own texts: heads on a frozen pretrained encoder, and word n-grams, under one gate.
# Command: adame init reviews --data reviews.parquet
# Cost: for 6,000 reviews, 5 to 11 CPU minutes to encode them once, then about 1 per replicate.
recipe: text
methods: [erm, erm-ensemble, group-dro, adanet, q-ensemble, adame]
data:
  source: files
split:
  folds: 5
finetune:
  families:
    e5: {kind: frozen, model: intfloat/e5-small-v2}
    tfidf: {kind: tfidf}
train_q:
  learner: {kind: frozen, model: intfloat/e5-small-v2}
boost:
  floor: 0.5
