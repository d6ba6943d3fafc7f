# Written by `adame init`. Settings go in params.yaml.
stages:
  # Hashes the installed code and the data, which DVC cannot follow by path.
  fingerprint:
    cmd: sh stage.sh fingerprint
    always_changed: true
    outs:
      - outputs/fingerprint/download.json
      - outputs/fingerprint/split.json
      - outputs/fingerprint/tune.json
      - outputs/fingerprint/finetune.json
      - outputs/fingerprint/train_q.json
      - outputs/fingerprint/distill.json
      - outputs/fingerprint/boost.json
      - outputs/fingerprint/evaluate.json
      - outputs/fingerprint/report.json
  download:
    cmd: sh stage.sh download
    deps:
      - outputs/fingerprint/download.json
    params: [smoke, data]
    outs:
      - outputs/download
  split:
    foreach: ${replicates}
    do:
      cmd: sh stage.sh split --replicate ${item}
      deps:
        - outputs/fingerprint/split.json
        - outputs/download
      params: [split]
      outs:
        - outputs/split/${item}
  tune:
    foreach: ${replicates}
    do:
      cmd: sh stage.sh tune --replicate ${item}
      deps:
        - outputs/fingerprint/tune.json
        - outputs/download
        - outputs/split/${item}
      params: [tune]
      outs:
        - outputs/tune/${item}
  finetune:
    foreach: ${replicates}
    do:
      cmd: sh stage.sh finetune --replicate ${item}
      deps:
        - outputs/fingerprint/finetune.json
        - outputs/download
        - outputs/split/${item}
      params: [finetune, objective, costs, loss, time_limit]
      outs:
        - outputs/finetune/${item}
  train_q:
    foreach: ${replicates}
    do:
      cmd: sh stage.sh train-q --replicate ${item}
      deps:
        - outputs/fingerprint/train_q.json
        - outputs/download
        - outputs/split/${item}
      params: [train_q, time_limit]
      outs:
        - outputs/train_q/${item}
  distill:
    foreach: ${replicates}
    do:
      cmd: sh stage.sh distill --replicate ${item}
      deps:
        - outputs/fingerprint/distill.json
        - outputs/download
        - outputs/split/${item}
        - outputs/finetune/${item}
        - outputs/train_q/${item}
      params: [distill]
      outs:
        - outputs/distill/${item}
  boost:
    foreach: ${replicates}
    do:
      cmd: sh stage.sh boost --replicate ${item}
      deps:
        - outputs/fingerprint/boost.json
        - outputs/download
        - outputs/split/${item}
        - outputs/tune/${item}
        - outputs/finetune/${item}
        - outputs/train_q/${item}
        - outputs/distill/${item}
      params: [methods, require, boost, baselines]
      outs:
        - outputs/boost/${item}
  evaluate:
    foreach: ${replicates}
    do:
      cmd: sh stage.sh evaluate --replicate ${item}
      deps:
        - outputs/fingerprint/evaluate.json
        - outputs/download
        - outputs/split/${item}
        - outputs/tune/${item}
        - outputs/finetune/${item}
        - outputs/train_q/${item}
        - outputs/distill/${item}
        - outputs/boost/${item}
      params: [evaluate]
      outs:
        - outputs/evaluate/${item}
  # Logs the runs that MLflow lacks, such as those of outputs from DVC's cache.
  sync:
    cmd: sh stage.sh sync --stage
    always_changed: true
    deps:
      - outputs/evaluate
    outs:
      - outputs/sync
  report:
    cmd: sh stage.sh report
    deps:
      - outputs/fingerprint/report.json
      - outputs/download
      - outputs/evaluate
      - outputs/sync
    params: [recipe, replicates]
    outs:
      - results: {cache: false}
metrics:
  - results/metrics.json
plots:
  - results/plots
  - results/charts/by_method.json: {template: bar_horizontal, x: worst, y: method}
  - results/charts/by_domain.json: {template: bar_horizontal, x: figure, y: domain}
