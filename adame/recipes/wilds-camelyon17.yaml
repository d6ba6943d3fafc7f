# Camelyon17: tumours in tissue from three hospitals, tested on two others.
# Command: adame init camelyon17 --recipe wilds-camelyon17 --data WILDS_FOLDER
# Cost: needs a GPU. `adame plan` estimates it for your machine.
recipe: wilds-camelyon17
replicates: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]  # as the leaderboard asks
methods: [erm, erm-ensemble, group-dro, dfr, adanet, q-ensemble, adame]
data:
  source: wilds
  dataset: camelyon17
split:
  folds: 3
finetune:
  families:
    resnet:
      kind: timm
      model: resnet50
      pretrained: false  # like WILDS' own model for this data
      smoke_model: test_resnet
      size: 96
      augment:
        brightness: 0.3
        contrast: 0.3
        flip_horizontal: true
        flip_vertical: true
        quarter_turns: true
      train: {head_steps: 0, epochs: 5, batch_size: 128, learning_rate: 0.001}
      adapt: {epochs: 1, batch_size: 128, learning_rate: 0.0001}
train_q:
  learner:
    kind: timm
    model: resnet18
    pretrained: false
    smoke_model: test_resnet
    size: 96
    train: {head_steps: 0, epochs: 1, batch_size: 128}
    adapt: {epochs: 0.5, batch_size: 64}
boost:
  weak_learner: {calls: 1, efforts: [1, 2], fresh: false}
