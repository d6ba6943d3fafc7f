# CelebA: blond hair, with its attribute `male` as the domain.
# Command: adame init celebA --recipe wilds-celebA --data WILDS_FOLDER
# Cost: needs a GPU. `adame plan` estimates it for your machine.
recipe: wilds-celebA
replicates: [0, 1, 2]
methods: [erm, erm-ensemble, group-dro, dfr, adanet, q-ensemble, adame]
objective: worst-class  # WILDS' four groups are the pairs of a domain and a class
data:
  source: wilds
  dataset: celebA
split:
  folds: 3
finetune:
  families:
    resnet:
      kind: timm
      model: resnet50.a1_in1k
      smoke_model: test_resnet
      size: 224
      augment: {shift: 0.05, scale: 0.1, flip_horizontal: true}
      train: {head_steps: 200, epochs: 3, batch_size: 64, learning_rate: 0.0002}
      adapt: {epochs: 1, batch_size: 64, learning_rate: 0.00003}
train_q:
  learner:
    kind: timm
    model: resnet18.a1_in1k
    smoke_model: test_resnet
    size: 128
    train: {head_steps: 100, epochs: 1, batch_size: 64}
    adapt: {epochs: 0.5, batch_size: 64}
boost:
  weak_learner: {calls: 1, efforts: [1, 2], fresh: false}
