# Our baselines on one network, beside TableShift's figures for its hospital readmission task.
# Command: adame init published --study benchmarks/studies/published.yaml --data FOLDER
set:
  tune: {trials: 4, by: val}
  methods:
    - {name: LightGBM, method: "peers:lightgbm"}
    - {name: erm, method: erm-network}
    - {name: group-dro, method: group-dro-network}
    - coral
    - irm
    - vrex
    - {name: adame, search: {}}
  # These train models that change no test figure.
  baselines.cross_fit: false
  boost.learning_curve: false
reference: erm
datasets:
  readmission:
    recipe: tabular
    data: tableshift_readmission.parquet
    set:
      data.source: "tableshift:load"
      split.leave_out: [source_7]  # emergency admissions, which TableShift calls out of domain
    published:
      source: TableShift (Gardner, Popović and Schmidt, 2023), as one minus their accuracy
      note: >-
        The unseen source is theirs, but the draw of the other rows is ours. AdaME's defaults were
        chosen on rows of the same file.
      average:
        NODE: {test: 0.341, unseen: 0.376}
        LightGBM: {test: 0.342, unseen: 0.402}
        Group DRO: {test: 0.361, unseen: 0.400}
        CORAL: {test: 0.378, unseen: 0.429}
        IRM: {test: 0.405, unseen: 0.450}
        V-REx: {test: 0.416, unseen: 0.494}
  every-source:  # `coral` and `irm` as they were chosen above, with the small sources left apart
    recipe: tabular
    data: tableshift_readmission.parquet
    set:
      data.source: "tableshift:every_source"
      split.leave_out: [source_7]
      split.min_domain_rows: 3  # one for each fold, so the four sources of one or two rows are pooled
      tune.trials: 0
      methods: [{name: erm, method: erm-network}, coral, irm]
