# The paper's Table 2, digits 4 against 9, on MNIST, MNIST-M and SVHN (a reconstruction).
# Command: adame init 4v9 --recipe paper-4v9 [--data digits.parquet]
# Cost: about 5 minutes per replicate on 2 cores, on 5,575 images.
recipe: paper-4v9
replicates: [0, 1, 2]
methods:
  [adaboost-*, adaboost-all, dmsa, multiboost, erm, erm-ensemble, group-dro, dfr, adanet,
   q-ensemble, adame-figure2, adame]
data:
  source: paper-digits
  classes: ["4", "9"]
finetune:
  families:
    cnn:
      kind: cnn
      ignore_polarity: true
      augment: {shift: 0.06, scale: 0.1, rotate: 8}
      train: {epochs: 10, label_smoothing: 0.05, weight_decay: 0.05, warmup: 0.2}
      adapt: {epochs: 4, label_smoothing: 0.05}
    hog: {kind: hog, ignore_polarity: true}
    patches: {kind: patches, side: 9, filters: 128, ignore_polarity: true}
    resnet: {kind: frozen, model: resnet18.a1_in1k, size: 96, head: rbf, penalty: 0.1}
train_q:
  learner: {kind: cnn, width: 8, depth: 1, train: {epochs: 1}, adapt: {epochs: 0.5}}
boost:
  floor: 0.5
  weak_learner: {calls: 1, efforts: [0.5, 2], fresh: false}
baselines:
  extra_models: 40
