# FMoW with a cross-fitted CLIP ViT-L, at under a tenth of paper-fmow's arithmetic.
# Command: adame init fmow --recipe fmow-best --data WILDS_FOLDER
# Cost: needs a GPU. `adame plan` estimates it for your machine.
# Expect: it aims past 55% worst-region accuracy on `test`. That is a bet: it has never been run.
# CLIP has seen outside data, so on the leaderboard this is a non-standard submission.
recipe: fmow-best
replicates: [0, 1, 2]
methods: [erm, erm-ensemble, adanet, q-ensemble, adame]
data:
  source: wilds
  dataset: fmow
split:
  folds: 3
finetune:
  focus: 0.8  # Africa and Oceania have under 2,000 rows each, too few to learn from alone
  families:
    clip:
      kind: timm
      model: vit_large_patch14_clip_quickgelu_224.openai
      smoke_model: test_vit
      size: 224
      augment:
        brightness: 0.2
        contrast: 0.2
        scale: 0.1
        flip_horizontal: true
        flip_vertical: true
        quarter_turns: true
      train:
        head_steps: 200
        epochs: 6
        batch_size: 64
        learning_rate: 0.00002
        weight_decay: 0.1
        label_smoothing: 0.1
        stochastic_depth: 0.1
        clip_norm: 1.0
        micro_batch_size: null  # rows in memory at once: set it for a small GPU
      adapt:
        epochs: 1
        min_steps: 100
        batch_size: 64
        learning_rate: 0.000005
        weight_decay: 0.1
        label_smoothing: 0.1
        stochastic_depth: 0.1
        clip_norm: 1.0
        micro_batch_size: null
train_q:
  learner:
    kind: timm
    model: convnext_tiny.fb_in22k
    smoke_model: test_convnext
    size: 224
    augment: {flip_horizontal: true, flip_vertical: true, quarter_turns: true}
    train: {head_steps: 200, epochs: 3, batch_size: 64, learning_rate: 0.0001}
    adapt: {epochs: 1, batch_size: 64, learning_rate: 0.00002}
boost:
  weak_learner: {calls: 1, efforts: [1, 2], focus: 0.6, fresh: false}
