# AdaME against tuned baselines on PACS at 96 px, with all four domains as sources.
# Command: adame init pacs --study benchmarks/studies/pacs.yaml --data FOLDER
set:
  tune.trials: 4
  methods: [erm, erm-ensemble, group-dro, adanet, q-ensemble, adame]
  finetune.families.tuned: null  # only the scheme `mixed` trains it
  # These train models that change no test figure.
  baselines.cross_fit: false
  boost.learning_curve: false
datasets:
  pacs: {recipe: images, data: pacs.parquet}
