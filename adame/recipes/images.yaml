# Your own images: a fine-tuned timm model, a frozen encoder and a kernel machine under one gate.
# Command: adame init photos --data photos/
# Cost: for 10,000 images, 12 CPU minutes to encode them once, then about 12 per replicate
#   (added up from its parts).
recipe: images
methods: [erm, erm-ensemble, group-dro, adanet, q-ensemble, adame]
data:
  source: files
finetune:
  contend: 1.5
  families:
    dino: {kind: frozen, model: facebook/dinov2-small, head: rbf, landmarks: 2048, penalty: 0.1}
    resnet:  # Sized for a CPU. With a GPU, set size and steps to null.
      kind: timm
      model: resnet18.a1_in1k
      size: 64
      train: {head_steps: 8, steps: 64, learning_rate: 0.001}
      adapt: {steps: 24, learning_rate: 0.0003}
    hog: {kind: hog, landmarks: 1024}
train_q:
  learner: {kind: frozen, model: facebook/dinov2-small}
boost:
  floor: 0.5
  weak_learner: {calls: 1, efforts: [0.3], focus: 1}
