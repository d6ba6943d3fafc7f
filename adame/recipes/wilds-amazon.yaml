# Amazon: star ratings from over a thousand reviewers, tested on new ones.
# Command: adame init amazon --recipe wilds-amazon --data WILDS_FOLDER
# Cost: needs a GPU. `adame plan` estimates it for your machine.
recipe: wilds-amazon
replicates: [0, 1, 2]
methods: [erm, erm-ensemble, group-dro, dfr, adanet, q-ensemble, adame]
data:
  source: wilds
  dataset: amazon
split:
  folds: 3
  max_domains: 4  # the reviewers are grouped into this many experts, and each is still reported
finetune:
  families:
    distilbert:
      kind: encoder
      model: distilbert/distilbert-base-uncased
      max_tokens: 512
      train: {head_steps: 200, epochs: 2, batch_size: 32, learning_rate: 0.00003}
      adapt: {epochs: 1, batch_size: 32, learning_rate: 0.00001}
train_q:
  learner: {kind: tfidf}
boost:
  weak_learner: {calls: 1, efforts: [1, 2], fresh: false}
