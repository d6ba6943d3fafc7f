# AdaME against LightGBM and AutoGluon, on five tables on which nothing was chosen.
# Command: adame init fresh --study benchmarks/studies/fresh.yaml --data FOLDER
# Set AUTOGLUON_PYTHON to the Python of an environment with AutoGluon.
set:
  tune.trials: 4  # for LightGBM alone: all others keep their defaults
  methods:
    - {name: LightGBM, method: "peers:lightgbm"}
    - {name: AutoGluon, method: "peers:autogluon"}
    - {name: erm, search: {}}
    - {name: adanet, search: {}}  # the members of adame, with no gate
    - {name: adame, search: {}}
  # These train models that change no test figure.
  baselines.cross_fit: false
  boost.learning_curve: false
reference: adame
datasets:
  acs_income: {data: acs_income.parquet}
  cces_vote: {data: cces_vote.parquet}
  crash_injury: {data: crash_injury.parquet}
  spotify_hits: {data: spotify_hits.parquet}
  wages_reg: {data: wages_reg.parquet, set: {data.task: regression}}
