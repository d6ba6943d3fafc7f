# Your own images: a fine-tuned timm model and heads on a frozen encoder, under one gate.
# Command: adame init photos --data photos/
# Cost: not measured yet.
recipe: images
methods: [erm, erm-ensemble, group-dro, adanet, q-ensemble, adame]
data:
  source: files
finetune:
  contend: 1.5
  families:
    dino: {kind: frozen, model: facebook/dinov2-small, head: rbf}
    resnet:
      kind: timm
      model: resnet18.a1_in1k
      size: 64
      augment: {shift: 0.05}
      train: {head_epochs: 0.1, epochs: 1, learning_rate: 0.001}
      adapt: {epochs: 1}
train_q:
  learner: {kind: frozen, model: facebook/dinov2-small}
