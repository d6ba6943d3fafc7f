"""The loader for `mlflow.pyfunc` and its server.

Every exported folder's `MLmodel` file names this module, so it must keep its name.
"""

import os
import threading
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from adame.errors import InputError
from adame.exported.model import Model, load


@dataclass(frozen=True)
class Served:
    model: Model
    turn: threading.Lock = field(default_factory=threading.Lock)
    """The server has a thread per request, and a network is moved to its device and back."""

    def predict(self, frame: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """`frame` has the signature's columns."""
        # `Model` reads a text as the path of an image, and a request must not open our files.
        if self.model.schema.kind == "image" and not all(
            isinstance(cell, bytes | bytearray) for cell in frame.to_numpy().flat
        ):
            raise InputError("Send each image as the bytes of its file, which in JSON is base64.")
        with self.turn:
            return self.model.predict_frame(frame).reset_index(drop=True)


def _load_pyfunc(path: str) -> Served:
    return Served(load(path, trust_code=os.environ.get("ADAME_TRUST_CODE") == "1"))
