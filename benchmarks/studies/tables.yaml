# AdaME against LightGBM and AutoGluon, on the tables on which its defaults were chosen.
# Command: adame init tables --study benchmarks/studies/tables.yaml --data FOLDER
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
  bank_marketing: {data: bank_marketing.parquet}
  clothing_reviews: {data: clothing_reviews.parquet}
  compas: {data: compas.parquet}
  covertype: {data: covertype.parquet}
  diabetes_readmission: {data: diabetes_readmission.parquet}
  gas_drift: {data: gas_drift.parquet}
  hotel_bookings: {data: hotel_bookings.parquet}
  hotel_bookings_reg: {data: hotel_bookings_reg.parquet, set: {data.task: regression}}
  landmine: {data: landmine.parquet}
  weather_aus: {data: weather_aus.parquet}
  weather_aus_reg: {data: weather_aus_reg.parquet, set: {data.task: regression}}
