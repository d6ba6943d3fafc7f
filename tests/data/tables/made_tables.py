"""Reads a few columns as a training file, and later cells as a model's input."""

import json

import pandas as pd

from adame.data.inputs import schema_of
from adame.data.schema import Columns, Schema
from adame.data.sources.files import read_examples
from adame.data.streams import stream_inputs


def read(folder, columns, **keys):
    frame = pd.DataFrame({"label": "a", "domain": "d", **columns})
    frame.to_csv(folder / "table.csv", index=False)
    return read_examples(folder / "table.csv", Columns(**keys))


def later(examples, rows, warn=print):
    stored = json.dumps(schema_of(examples.inputs, Columns()).as_json())
    (batch,) = stream_inputs(rows, Schema.from_json(json.loads(stored)), 1000, warn)
    return batch.inputs.frame
