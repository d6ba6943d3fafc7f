import hashlib
import io
import os
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
import torch

from adame.data.images.decoding import open_image
from adame.data.images.sequences import LinkedImages
from adame.data.inputs import Images
from adame.data.sources import file_hashes
from adame.data.sources.fingerprint import fingerprint
from adame.data.sources.registry import DataParams
from adame.data.sources.wilds import source
from adame.data.sources.wilds.catalog import BENCHMARKS
from adame.data.sources.wilds.metrics import official_metrics, submission_name
from adame.data.sources.wilds.shims import dataset_class, official_archive
from adame.data.splits.splitting import SplitParams, make_partition
from adame.data.store import load_examples, save_examples
from adame.errors import AdameError, InputError
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params
from tests.data.loopback import serve
from tests.data.made_examples import load, modules_after
from tests.data.wilds_layouts import WRITERS, write_celebA, write_fmow, write_waterbirds
from tests.data.wilds_real_sizes import write_real_size
from tests.projects import adame

pytestmark = pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")

HEADLINES = {
    "fmow": {"acc_avg", "acc_worst_region"},
    "camelyon17": {"acc_avg"},
    "iwildcam": {"F1-macro_all"},
    "waterbirds": {"adj_acc_avg", "acc_wg"},
    "celebA": {"acc_avg", "acc_wg"},
    "amazon": {"acc_avg", "10th_percentile_acc"},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    for write in WRITERS.values():
        write(root / "wilds")
    return root


def settings(name, **more):
    return {"source": "wilds", "dataset": name, "path": "wilds", **more}


def official(root, name):
    return dataset_class(name)(root_dir=str(root / "wilds"))


def guesses(examples, rows):
    rng = np.random.default_rng(0)
    wrong = rng.choice(np.unique(examples.labels), len(rows))
    return np.where(rng.random(len(rows)) < 0.6, examples.labels[rows], wrong)


def archive_of(folder, top="."):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        tar.add(folder, top)
    return buffer.getvalue()


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_split_has_the_inputs_labels_and_domains_of_wilds_in_its_order(root, name):
    examples, dataset = load(root, **settings(name)), official(root, name)
    assert set(examples.splits) == set(dataset.split_dict)
    assert examples.official_splits and len(examples.class_names) == dataset.n_classes
    field = dataset.metadata_fields.index(BENCHMARKS[name].domain)
    for split in dataset.split_dict:
        subset, rows = dataset.get_subset(split), np.flatnonzero(examples.splits == split)
        assert examples.labels[rows].tolist() == subset.y_array.tolist()
        assert examples.domains[rows].tolist() == subset.metadata_array[:, field].tolist()
        for place, row in enumerate(rows):
            item = examples.inputs.items[row]
            ours = item if name == "amazon" else open_image(item)
            assert np.array_equal(np.asarray(ours), np.asarray(subset[place][0]))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_metrics_equal_those_of_wilds_on_every_split(root, tmp_path, name):
    save_examples(load(root, **settings(name)), tmp_path)
    examples, dataset = load_examples(tmp_path, root), official(root, name)
    for split in set(dataset.split_dict) - {"train"}:
        subset, rows = dataset.get_subset(split), np.flatnonzero(examples.splits == split)
        predictions = guesses(examples, rows)
        ours = official_metrics(DataParams(**settings(name)), root, examples, rows, predictions)
        theirs, _ = dataset.eval(torch.tensor(predictions), subset.y_array, subset.metadata_array)
        assert set(ours) >= HEADLINES[name]
        assert ours == {key: float(theirs[key]) for key in ours}


@pytest.mark.parametrize("name", BENCHMARKS)
@pytest.mark.parametrize("smoke", [False, True])
def test_each_data_set_can_be_partitioned_and_scored(root, name, smoke):
    examples = load(root, smoke, **settings(name))
    partition = make_partition(examples, SplitParams(), 0)
    assert np.array_equal(partition.splits, examples.splits)
    assert len(partition.domain_names) <= 8
    rows = np.flatnonzero(examples.splits == "test")
    params = DataParams(**settings(name))
    perfect = official_metrics(params, root, examples, rows, examples.labels[rows])
    assert set(perfect.values()) == {1.0}


def test_the_worst_region_of_a_filtered_sample_ignores_other(root):
    chosen = settings("fmow", classes=("crop_field", "zoo"), max_per_domain=14)
    examples = load(root, **chosen)
    rows = np.flatnonzero(examples.splits == "train")
    other = examples.domain_names.index("Other")
    predictions = guesses(examples, rows)
    predictions[examples.domains[rows] == other] = (
        1 - examples.labels[rows][examples.domains[rows] == other]
    )
    right = pd.Series(predictions == examples.labels[rows])
    figures = official_metrics(DataParams(**chosen), root, examples, rows, predictions)
    assert figures["acc_avg"] == pytest.approx(right.mean())
    by_region = right.groupby(examples.domains[rows]).mean()
    assert figures["acc_worst_region"] == pytest.approx(by_region.drop(other).min())
    assert figures["acc_worst_region"] > 0


def test_fmow_leaves_out_rows_in_no_split_and_gives_other_no_expert(root):
    examples = load(root, **settings("fmow"))
    assert len(examples) == 18 * 8
    assert [skipped.what for skipped in examples.skipped] == ["18 rows"]
    assert examples.shifted_splits == ("val", "test")
    assert {examples.class_names[label] for label in examples.labels} == {
        "airport",
        "crop_field",
        "zoo",
    }
    partition = make_partition(examples, SplitParams(scheme="holdout"), 0)
    assert set(partition.domain_names) == {"Africa", "Americas", "Asia", "Europe", "Oceania"}
    assert set(examples.splits[partition.fit_rows]) == {"train"}


@pytest.mark.parametrize(
    ("name", "count"), [("fmow", 18 * 4), ("camelyon17", 12), ("iwildcam", 72)]
)
@pytest.mark.parametrize("most", [None, 20])
def test_the_pictures_of_a_site_patient_or_sequence_share_a_fold(root, name, count, most):
    examples = load(root, **settings(name, max_per_domain=most))
    partition = make_partition(examples, SplitParams(folds=2), 0)
    rows = partition.train_rows
    folds = pd.Series(partition.folds[rows]).groupby(examples.groups[rows])
    assert len(folds) <= count and len(folds) < len(rows) and folds.nunique().max() == 1


def test_celebas_pictures_of_one_person_are_a_group_if_its_list_of_people_is_there(tmp_path):
    people = write_celebA(tmp_path / "wilds", size=8) / "identity_CelebA.txt"
    lines = [f"{row + 1:06}.jpg {row // 4}\n" for row in reversed(range(80))]
    people.write_text("".join(lines))
    groups = load(tmp_path, **settings("celebA")).groups
    assert groups.tolist() == [row // 4 for row in range(80)]
    people.write_text("".join(lines[1:]))
    with pytest.raises(InputError, match="which site or person"):
        load(tmp_path, **settings("celebA"))


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_metadata_of_the_real_size_is_loaded_split_and_scored(tmp_path, monkeypatch, name):
    def no_files(names, folder, request):
        return Images(np.arange(len(names)).astype("S32"), LinkedImages("wilds", folder, names))

    monkeypatch.setattr(source, "_images", no_files)
    count = write_real_size(tmp_path / "wilds", name)
    examples = load(tmp_path, **settings(name))
    assert len(examples) == count or (name == "fmow" and len(examples) > 100_000)
    split = parse_params(find_recipe("fmow-best" if name == "fmow" else f"wilds-{name}").text).split
    partition = make_partition(examples, split, 0)
    rows = partition.train_rows
    assert pd.Series(partition.folds[rows]).groupby(examples.groups[rows]).nunique().max() == 1
    rows = np.flatnonzero(examples.splits == "test")
    params = DataParams(**settings(name))
    perfect = official_metrics(params, tmp_path, examples, rows, examples.labels[rows])
    assert set(perfect.values()) == {1.0}


def test_submission_files_have_the_leaderboards_names():
    assert submission_name("fmow", "id_val", 2) == "fmow_split:id_val_seed:2_epoch:best_pred.csv"


def test_importing_wilds_starts_no_version_check_and_keeps_the_pixel_limit():
    code = """
import socket
def refuse(*args, **kwargs):
    raise OSError("no network in this test")
socket.getaddrinfo = socket.socket.connect = refuse
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
from adame.data.sources.wilds.shims import dataset_class
dataset_class("fmow")
import wilds.version
assert wilds.version.check_outdated is None and Image.MAX_IMAGE_PIXELS == limit
"""
    assert "outdated" not in modules_after(code)


def test_the_archive_is_the_one_that_wilds_lists():
    assert official_archive(BENCHMARKS["fmow"])[1] == 53_893_324_800


def test_images_are_not_copied_and_follow_a_moved_project(tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    write_waterbirds(before / "wilds")
    save_examples(load(before, **settings("waterbirds")), before / "out")
    assert not (before / "out" / "images.bin").exists()
    before.rename(after)
    items = load_examples(after / "out", after).inputs.items
    assert all(item.is_relative_to(after) and item.is_file() for item in items)


def test_a_missing_image_is_named_and_skipped_only_on_request(tmp_path):
    write_fmow(tmp_path / "wilds")
    examples = load(tmp_path, **settings("fmow"))
    lost = examples.inputs.items[5]
    lost.unlink()
    with pytest.raises(InputError, match=f"1 of 144 images.*{lost.name}"):
        load(tmp_path, **settings("fmow"))
    rest = load(tmp_path, **settings("fmow", skip_unreadable=True))
    assert len(rest) == 143 and lost.name in rest.skipped[-1].what


def test_loading_reads_no_image_that_the_fingerprint_has_hashed(tmp_path, monkeypatch):
    for path in write_waterbirds(tmp_path / "wilds").rglob("*"):
        os.utime(path, (1e9, 1e9))
    fingerprint(DataParams(**settings("waterbirds")), tmp_path, tmp_path / "cache")
    read = []
    monkeypatch.setattr(file_hashes, "digest_file", read.append)
    assert len(load(tmp_path, **settings("waterbirds"))) == 80
    assert not read


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset": None}, "data.dataset is not set"),
        ({"dataset": "celeba"}, "Did you mean 'celebA'"),
        ({"path": "absent"}, "does not exist"),
        ({"path": "."}, "holds no fmow_v1.1"),
        ({"path": "wilds/fmow_v1.1"}, "Name the folder above it"),
    ],
)
def test_a_wrong_name_or_path_is_explained(root, changes, message):
    with pytest.raises(InputError, match=message):
        fingerprint(DataParams(**settings("fmow") | changes), root, root / "cache")


@pytest.mark.parametrize("name", ["RELEASE_v1.0.txt", "metadata.csv"])
def test_a_partial_copy_is_refused(tmp_path, name):
    (write_waterbirds(tmp_path / "wilds") / name).unlink()
    with pytest.raises(InputError, match=name):
        load(tmp_path, **settings("waterbirds"))


@pytest.mark.parametrize("top", [".", "waterbirds_v1.0"])
def test_a_download_keeps_the_fingerprint_until_an_image_changes(root, tmp_path, monkeypatch, top):
    monkeypatch.setenv("ADAME_DATA_HOME", str(tmp_path / "home"))
    content = archive_of(root / "wilds" / "waterbirds_v1.0", top)
    with serve({"birds": content}) as site:
        site.cut_after = len(content) // 3
        chosen = settings("waterbirds", path=None, mirror=f"{site.url}/birds")
        chosen["checksum"] = hashlib.sha256(content).hexdigest()

        def current():
            return fingerprint(DataParams(**chosen), tmp_path, tmp_path / "cache")

        before = current()
        examples = load(tmp_path, **chosen)
    assert examples.digest == load(root, **settings("waterbirds")).digest
    assert current() == before
    assert not list((tmp_path / "home").glob("*.tar.gz"))
    save_examples(examples, tmp_path / "out")
    first, second = load_examples(tmp_path / "out", tmp_path).inputs.items[:2]
    shutil.copy(second, first)
    changed = current()
    first.unlink()
    assert len({before, changed, current()}) == 3


def test_an_archive_on_disk_is_unpacked_and_kept(root, tmp_path):
    (tmp_path / "birds.tgz").write_bytes(archive_of(root / "wilds" / "waterbirds_v1.0"))
    assert len(load(tmp_path, **settings("waterbirds", path=".", mirror="birds.tgz"))) == 80
    assert (tmp_path / "birds.tgz").exists()


@pytest.mark.parametrize("served", [False, True])
def test_a_mirror_is_verified_into_a_data_path_that_does_not_exist_yet(
    root, tmp_path, monkeypatch, served
):
    content = archive_of(root / "wilds" / "waterbirds_v1.0")
    (tmp_path / "birds.tgz").write_bytes(content)
    project, new = tmp_path / "project", tmp_path / "not" / "yet"
    monkeypatch.setattr("adame_stages.projects.run._repro", lambda *_: 9)
    with serve({"birds": content}) as site:
        mirror = f"{site.url}/birds" if served else str(tmp_path / "birds.tgz")
        init = "init", project, "--recipe", "wilds-waterbirds", "--data", new
        assert "does not exist" in adame(tmp_path, *init).err
        adame(tmp_path, *init, "--set", f"data.mirror={mirror}").ok()
        assert adame(project, "run").code == 9  # it gets as far as DVC
        chosen = settings("waterbirds", path=str(new), mirror=mirror)
        before = fingerprint(DataParams(**chosen), project, tmp_path / "cache")
        with pytest.raises(AdameError, match="checksum"):
            load(project, **chosen, checksum="0" * 64)
        assert not (new / "waterbirds_v1.0").exists()
        assert len(load(project, **chosen, checksum=hashlib.sha256(content).hexdigest())) == 80
    assert fingerprint(DataParams(**chosen), project, tmp_path / "cache") == before


@pytest.mark.parametrize("fault", ["cut short", "wrong crc", "web page", "other data", "outside"])
def test_a_bad_archive_leaves_nothing_behind(root, tmp_path, fault):
    birds = root / "wilds" / "waterbirds_v1.0"
    good = archive_of(birds)
    content = {
        "cut short": good[:-500],
        "wrong crc": good[:-8] + bytes(4) + good[-4:],
        "web page": b"<html>Please sign in</html>",
        "other data": archive_of(root / "wilds" / "amazon_v2.1"),
        "outside": archive_of(birds, "../beside"),
    }[fault]
    with serve({"birds": content}) as site, pytest.raises(AdameError, match="not a whole archive"):
        load(tmp_path, **settings("waterbirds", path=".", mirror=f"{site.url}/birds"))
    assert [path for path in tmp_path.iterdir() if path.suffix != ".lock"] == []
