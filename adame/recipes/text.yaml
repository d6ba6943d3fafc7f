# Your own texts: heads on an English and a multilingual encoder, and word n-grams, under one gate.
# Command: adame init reviews --data reviews.parquet
# Cost: for 6,000 reviews, 10 to 22 CPU minutes to encode them once, then about 1 per replicate.
recipe: text
methods: [erm, erm-ensemble, group-dro, adanet, q-ensemble, adame]
data:
  source: files
split:
  folds: 5
finetune:
  contend: 1.5
  families:
    e5: {kind: frozen, model: intfloat/e5-small-v2}
    multilingual: {kind: frozen, model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
    tfidf: {kind: tfidf}
    # The better encoder, fine-tuned. Only if split.scheme is mixed, which `adame init` sets given a
    # GPU or enough time.
    tuned: {kind: trunk}
train_q:
  learner: {kind: frozen, model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
boost:
  floor: 0.5
  cost_penalty: 0.002
  refit: true
  learning_curve: true
baselines:
  cross_fit: true
