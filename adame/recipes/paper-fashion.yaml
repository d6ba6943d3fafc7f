# The paper's Table 2, Fashion-MNIST, on three pairs of garments of our choice (not comparable).
# Command: adame init fashion --recipe paper-fashion [--data FOLDER_OF_IDX_FILES]
# Cost: about 10 minutes per replicate on 2 cores.
recipe: paper-fashion
replicates: [0, 1, 2]
methods:
  [adaboost-*, adaboost-all, dmsa, multiboost, erm, erm-ensemble, group-dro, dfr, adanet,
   q-ensemble, adame-figure2, adame]
data:
  source: paper-fashion
  max_per_domain: 3500  # a quarter of the rows; null keeps all
split:
  folds: 5
finetune:
  families:
    hog: {kind: hog, penalty: 0.1, adapt_penalty: 0.1}
    patches: {kind: patches, size: 28, side: 4, filters: 48, cells: 6, penalty: 0.1}
    resnet: {kind: frozen, model: resnet18.a1_in1k, size: 96, head: rbf, penalty: 0.1}
train_q:
  learner: {kind: patches, size: 28, side: 4, filters: 24, cells: 6, landmarks: 1024}
boost:
  floor: 0.5
  weak_learner: {calls: 1, efforts: [0.5, 2]}
baselines:
  extra_models: 40
