"""AdaME against AutoGluon and tuned LightGBM on a folder of tables. `__main__` says how to run it.

AutoGluon's environment imports `rows`, `job` and `gluon`, so these import nothing from `adame`.
"""
