# Your own images: kernel heads on two frozen encoders and on learnt patches, under one gate.
# Command: adame init photos --data photos/
# Cost: for 10,000 images on 2 cores, 10 minutes to encode them once, then about 5 per replicate.
recipe: images
methods: [erm, erm-ensemble, group-dro, adanet, q-ensemble, adame]
data:
  source: files
split:
  folds: 5
finetune:
  contend: 1.5
  families:
    dino:  # Encoding time grows with the square of size. Give Q the same size and layers.
      kind: frozen
      model: facebook/dinov2-small
      size: 182
      layers: 2
      head: rbf
      landmarks: 2048
      penalty: 0.1
    resnet: {kind: frozen, model: resnet18.a1_in1k, size: 96, head: rbf, penalty: 0.1}
    patches: {kind: patches, filters: 32, landmarks: 1024}
    tuned:  # Only if split.scheme is mixed, which `adame init` sets given a GPU or enough time.
      kind: trunk
      model: facebook/dinov2-small
      size: 182
      augment: {shift: 0.1, scale: 0.1}
      train: {learning_rate: 2.0e-5}
train_q:
  learner: {kind: frozen, model: facebook/dinov2-small, size: 182, layers: 2}
boost:
  floor: 0.5
  cost_penalty: 0.002
  refit: true
  weak_learner: {calls: 1, efforts: [0.3], focus: 1}
  learning_curve: true
baselines:
  cross_fit: true
