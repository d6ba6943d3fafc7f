# The paper's Table 1: FMoW with 35 NFNets and a gate per replicate, as in Appendix B.
# Command: adame init fmow --recipe paper-fmow --data WILDS_FOLDER
# Cost: 7.3 million steps in all, so days on a GPU. `adame plan` estimates it for your machine.
# Expect: the paper has 58.2% average and 40.5% worst-region accuracy on `test`. Not rerun by us.
#
# Values marked `open` are ours, since the paper gives none. docs/wilds.md says why.
recipe: paper-fmow
replicates: [0, 1, 2]
methods: [erm, adanet, adame]
data:
  source: wilds
  dataset: fmow
split:
  scheme: train  # five seeds on all training rows, which also fit the weights
  folds: 5
finetune:
  focus: 1.0
  families:
    nfnet:
      kind: timm
      model: dm_nfnet_f0.dm_in1k
      pretrained: true
      size: 224  # open
      augment:  # the strengths are open
        cutmix: 1.0
        mixup: 0.2
        brightness: 0.2
        contrast: 0.2
        flip_horizontal: true
        flip_vertical: true
        quarter_turns: true
      train:  # B.1
        steps: 120000
        batch_size: 128
        learning_rate: 0.001
        schedule: step
        warmup_steps: 600
        decay_factor: 0.995
        decay_steps: 600
        stochastic_depth: 0.1
        head_steps: 3000  # open
        head_learning_rate: 0.001  # open
        optimiser: adamw  # open
        weight_decay: 0.0  # open
        clip_norm: 1.0  # open
        micro_batch_size: null  # rows in memory at once: set it for a small GPU
      adapt:  # B.2
        steps: 60000
        batch_size: 64
        learning_rate: 0.00001
        schedule: step
        warmup_steps: 400
        decay_factor: 0.96
        decay_steps: 300
        stochastic_depth: 0.5
        optimiser: adamw  # open
        weight_decay: 0.0  # open
        clip_norm: 1.0  # open
        micro_batch_size: null
train_q:
  learner:
    kind: timm
    model: dm_nfnet_f0.dm_in1k
    pretrained: false
    size: 224  # open
    augment:
      cutmix: 1.0
      mixup: 0.2
      brightness: 0.2
      contrast: 0.2
      flip_horizontal: true
      flip_vertical: true
      quarter_turns: true
    train:  # B.3
      steps: 60000
      batch_size: 128
      learning_rate: 0.0002
      schedule: step
      warmup_steps: 600
      decay_factor: 0.96
      decay_steps: 600
      stochastic_depth: 0.1
      head_steps: 0
      optimiser: adamw  # open
      weight_decay: 0.0  # open
      clip_norm: 1.0  # open
      micro_batch_size: null
    adapt:  # The gate, which starts from Q. All of it is open.
      steps: 6000
      batch_size: 128
      learning_rate: 0.00002
      warmup_steps: 600
      stochastic_depth: 0.1
      weight_decay: 0.0
      clip_norm: 1.0
      micro_batch_size: null
distill:
  gamma: 0.5  # open
  tau: 1.0  # open
  keep: gate
boost:
  rounds: 6  # open
  beta1: 0.001  # open
  beta2: 0.001  # open
  floor: 0.0  # the paper's whole simplex
  weak_learner: {calls: 0}  # Appendix B trains no network beyond those above
