# iWildCam: species at hundreds of camera traps, tested on new ones.
# Command: adame init iwildcam --recipe wilds-iwildcam --data WILDS_FOLDER
# Cost: needs a GPU. `adame plan` estimates it for your machine.
recipe: wilds-iwildcam
replicates: [0, 1, 2]
methods: [erm, erm-ensemble, group-dro, dfr, adanet, q-ensemble, adame]
data:
  source: wilds
  dataset: iwildcam
split:
  folds: 3
  max_domains: 4  # the cameras are grouped into this many experts, and each is still reported
finetune:
  families:
    resnet:
      kind: timm
      model: resnet50.a1_in1k
      smoke_model: test_resnet
      size: 448
      augment: {brightness: 0.3, contrast: 0.3, scale: 0.1, flip_horizontal: true}
      train: {head_steps: 500, epochs: 10, batch_size: 32, learning_rate: 0.0002}
      adapt: {epochs: 2, batch_size: 32, learning_rate: 0.00003}
train_q:
  learner:
    kind: timm
    model: resnet18.a1_in1k
    smoke_model: test_resnet
    size: 224
    train: {head_steps: 100, epochs: 1, batch_size: 64}
    adapt: {epochs: 0.5, batch_size: 64}
boost:
  weak_learner: {calls: 1, efforts: [1, 2], fresh: false}
