"""The loader for `mlflow.pyfunc` and its server.

Every exported folder's `MLmodel` file names this module, so it must keep its name.
"""

import os
import threading
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST

from adame.data.names import column_key
from adame.errors import InputError
from adame.exported.model import Model, load


class BadRequestError(MlflowException, InputError):  # type: ignore[misc]
    """The server answers MLflow's own errors with their message, and any other with a trace."""

    def __init__(self, message: str) -> None:
        super().__init__(message, BAD_REQUEST)


@dataclass(frozen=True)
class Served:
    model: Model
    turn: threading.Lock = field(default_factory=threading.Lock)
    """The server has a thread per request, and a network is moved to its device and back."""

    def predict(self, frame: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """`frame` has the signature's columns."""
        # `Model` reads a text as the path of an image, and a request must not open our files.
        images = {column_key(one.name) for one in self.model.schema.columns if one.type == "image"}
        images |= {"image"} if self.model.schema.kind == "image" else set()
        sent = frame.loc[:, [column_key(str(name)) in images for name in frame]]
        if not all(isinstance(cell, bytes | bytearray) for cell in sent.to_numpy().flat):
            raise BadRequestError("Send each image as the bytes of its file: in JSON, base64.")
        with self.turn:
            try:
                return self.model.predict_frame(frame).reset_index(drop=True)
            except InputError as error:
                raise BadRequestError(str(error)) from None


def _load_pyfunc(path: str) -> Served:
    return Served(load(path, trust_code=os.environ.get("ADAME_TRUST_CODE") == "1"))
