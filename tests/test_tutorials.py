"""Runs the blocks of the tutorials. `adame run` becomes its stages, without DVC's processes."""

import contextlib
import json
import re
import runpy
import shlex
import shutil
from base64 import b64encode
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from adame import load
from adame.errors import InputError
from adame.experiment.project.layout import Project
from adame.experiment.project.outputs import Outputs
from adame.experiment.serving import Served
from adame.model.folder import read_manifest
from tests.model.exported import assert_as_evaluated
from tests.projects import SMALL, adame, run_stages, store

DOCS = Path(__file__).parents[1] / "docs" / "tutorials"


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorials")
    with contextlib.chdir(folder):
        runpy.run_path(str(DOCS / "samples.py"), run_name="__main__")
    return folder


def follow(title, here, settings=("smoke=true",)):
    """Returns all that the section's commands printed."""
    section = (DOCS / "README.md").read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
        if language == "python":
            with contextlib.chdir(here):
                exec(block, {})
            continue
        for program, *words in map(shlex.split, block.splitlines()):
            if program == "cd":
                here = (here / words[0]).resolve()
            elif program == "cp":
                shutil.copy(*(here / word for word in words))
            elif words == ["run"]:
                run_stages(here)
            else:
                quick = [f"--set={setting}" for setting in settings] if words[0] == "init" else []
                printed += adame(here, *words, *quick).ok().out
    return printed


def check_model(samples, project, model, predicted, count):
    inputs = Outputs(Project.at(samples / project), 0).inputs
    data = inputs.frame if inputs.kind == "table" else list(inputs.items)
    method = read_manifest(samples / model)["provenance"]["method"]
    assert_as_evaluated(samples / project, samples / model, data, method)
    written = pd.read_csv(samples / predicted)
    assert len(written) == count
    np.testing.assert_allclose(written.filter(regex="^probability_").sum(axis=1), 1, atol=1e-6)
    return written


def test_a_table(samples):
    printed = follow("A table", samples)
    check_model(samples, "clinics", "clinic-model", "patients-predicted.csv", 200)
    assert "recipe tabular" in printed and "models:/clinics/1" in printed
    sources = load(samples / "clinic-model").mixture(samples / "new-patients.csv").sources
    assert max(sources, key=lambda source: source.share).name == "hills"


def test_dated_rows(samples):
    printed = follow("Dated rows", samples, (*SMALL, "methods=[adame]"))
    assert "by period" in (samples / "deliveries/results/table.md").read_text()
    spring, summer = (
        json.loads((samples / season / "table.json").read_text()) for season in ("spring", "summer")
    )
    assert "economy" in spring["slices"][0]["rule"]
    assert ("service", "swift") in [(c["column"], c["domain"]) for c in spring["changes"]]
    assert summer["differences"]["parcels/1"]["domains"]["swift"]["high"] < 0
    assert "models:/parcels@champion is now version 2" in printed
    client = store(samples / "deliveries").client
    assert int(client.get_model_version_by_alias("parcels", "champion").version) == 2

    words = "--model", "../spring-model", "--out", "../again", "--promote", "other"
    ran = adame(samples / "deliveries", "assess", "../spring.csv", *words)
    assert ran.code == 1 and "of these rows are no later" in ran.err


def test_texts(samples):
    assert "recipe text" in follow("Texts", samples)
    check_model(samples, "shops", "review-model", "reviews-predicted.csv", 100)


def test_images(samples):
    from mlflow import pyfunc
    from mlflow.pyfunc.scoring_server import invocations

    assert "recipe images" in follow("Images", samples)
    written = check_model(samples, "cameras", "photo-model", "photos-predicted.csv", 20)
    assert written["input"].tolist() == [f"{number:02}.png" for number in range(20)]

    served, image = pyfunc.load_model(str(samples / "photo-model")), samples / "new-photos/00.png"
    request = json.dumps({"dataframe_records": [{"image": b64encode(image.read_bytes()).decode()}]})
    answer = invocations(request, "application/json", served, served.metadata.get_input_schema())
    [row] = json.loads(answer.response)["predictions"]
    assert row == pytest.approx(written.iloc[0, 1:].to_dict(), abs=1e-5)
    with pytest.raises(InputError, match="bytes of its file"):
        Served(load(samples / "photo-model")).predict(pd.DataFrame({"image": [str(image)]}))

    (samples / "cut.png").write_bytes(image.read_bytes()[:500])
    with pytest.raises(InputError, match=r"(?s)2 of the images.*cut\.png.*input 3"):
        load(samples / "photo-model").predict([image, samples / "cut.png", b"text"])
