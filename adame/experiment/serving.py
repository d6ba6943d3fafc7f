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
from mlflow.pyfunc import scoring_server

from adame.data.names import column_key
from adame.errors import InputError
from adame.model.loading import LoadedModel, check_records, load

_SERVED: set[tuple[str, ...]] = set()
"""The features of each model that this process has loaded."""
_parse_request = scoring_server.infer_and_parse_data


class BadRequestError(MlflowException, InputError):  # type: ignore[misc]
    """The server answers MLflow's own errors with their message, and any other with a trace."""

    def __init__(self, message: str) -> None:
        super().__init__(message, BAD_REQUEST)


@dataclass(frozen=True)
class Served:
    model: LoadedModel
    turn: threading.Lock = field(default_factory=threading.Lock)
    """The server has a thread per request, and a network is moved to its device and back."""

    def predict(self, frame: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """`frame` has the signature's columns."""
        columns = self.model.schema.columns
        features = frame.iloc[:, : len(columns)]
        if len(columns) > 1 and (empty := features.isna().all(axis=1).to_numpy()).any():
            raise BadRequestError(f"Record {empty.argmax() + 1} has no value. Leave it out.")
        # `LoadedModel` reads a text as the path of an image, and a request must not open our files.
        images = {column_key(column.name) for column in columns if column.type == "image"}
        images |= {"image"} if self.model.schema.kind == "image" else set()
        sent = frame.loc[:, [column_key(str(name)) in images for name in frame]]
        if not all(isinstance(cell, bytes | bytearray) for cell in sent.to_numpy().flat):
            raise BadRequestError("Send each image as the bytes of its file: in JSON, base64.")
        with self.turn:
            try:
                return self.model.predict_frame(frame).reset_index(drop=True)
            except InputError as error:
                raise BadRequestError(str(error)) from None


def _parse_checked(data: dict[str, Any], schema: Any = None) -> Any:
    """MLflow's parser of a JSON request, behind a check of the records for one of our models.

    MLflow merges the records into a data frame and drops its unknown columns before a model sees
    it. A misspelt key has by then become a missing value, and MLflow offers no earlier hook.
    """
    names = schema.input_names() if schema and schema.has_input_names() else []
    keys = tuple(column_key(str(name)) for name in names)
    for features in _SERVED:
        if keys[: len(features)] == features:  # any id and domain columns follow the features
            try:
                for records in data.values():
                    check_records(records, names.__contains__, names[: len(features)])
            except InputError as error:
                raise BadRequestError(str(error)) from None
    return _parse_request(data, schema)


def _load_pyfunc(path: str) -> Served:
    model = load(path, trust_code=os.environ.get("ADAME_TRUST_CODE") == "1")
    _SERVED.add(tuple(column_key(column.name) for column in model.schema.columns))
    scoring_server.infer_and_parse_data = _parse_checked
    return Served(model)
