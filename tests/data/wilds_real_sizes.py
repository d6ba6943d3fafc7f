"""The metadata of each WILDS data set, made up, with the real one's rows and columns.

pandas reads a large file in other ways than a small one. No image is written. Amazon has the rows
that are in its splits: the millions that wilds drops at once stand here as a thousand.
"""

import csv

import numpy as np
import pandas as pd

from adame.data.sources.wilds.catalog import BENCHMARKS
from adame.data.sources.wilds.shims import dataset_class
from tests.data.wilds_layouts import FMOW_REGIONS, _start

ROWS = {
    "fmow": 523_846,
    "camelyon17": 455_954,
    "iwildcam": 203_029,
    "waterbirds": 11_788,
    "celebA": 202_599,
    "amazon": 539_502,
}


def write_real_size(root, name):
    """Returns the number of rows."""
    folder, rng = _start(root, name, BENCHMARKS[name].version)
    quoting = csv.QUOTE_NONNUMERIC if name == "amazon" else csv.QUOTE_MINIMAL
    for file, columns in globals()[f"_{name}"](np.arange(ROWS[name]), rng).items():
        (folder / file).parent.mkdir(exist_ok=True)
        indexed = name in ("camelyon17", "iwildcam")
        pd.DataFrame(columns).to_csv(folder / file, index=indexed, quoting=quoting)
    return ROWS[name]


def _skewed(rng, kinds, count):
    """Every kind occurs, and most are rare."""
    shares = 1 / np.arange(1, kinds + 1) ** 1.5
    drawn = rng.choice(kinds, count - kinds, p=shares / shares.sum())
    return rng.permutation(np.concatenate([np.arange(kinds), drawn]))


def _named(form, *columns):
    return [form.format(*values) for values in zip(*columns, strict=True)]


def _fmow(rows, rng):
    categories = np.array(dataset_class("fmow").__init__.__globals__["categories"])
    site, sites = rows // 4, len(rows) // 4 + 1
    split = rng.choice(["train", "val", "test", "seq"], sites, p=[0.7, 0.1, 0.1, 0.1])[site]
    category = rng.choice(categories, sites)[site]
    year = rng.choice(np.arange(2002, 2018), len(rows), p=[0.02] * 11 + [0.156] * 5)
    fraction = rng.choice(["", ".123"], len(rows))
    file = _named("{}_{}_{}_rgb.jpg", category, site, rows % 4)
    metadata = {
        "split": split,
        "img_filename": file,
        "img_path": _named("{0}/{1}/{1}_{2}/{3}", split, category, site, file),
        "spatial_reference": "GCS_WGS_1984",
        "epsg": 4326,
        "category": category,
        "visible": rows % 50 > 0,
        "img_width": rng.integers(200, 9000, len(rows)),
        "img_height": rng.integers(200, 9000, len(rows)),
        "country_code": np.array([*FMOW_REGIONS, "XKX", ""])[_skewed(rng, 7, sites)][site],
        "cloud_cover": rows % 40,
        "timestamp": _named("{}-06-15T10:30:00{}Z", year, fraction),
        "lat": rng.uniform(-60, 70, sites).round(5)[site],
        "lon": rng.uniform(-180, 180, sites).round(5)[site],
        "region": "",
    }
    mapping = {"alpha-3": list(FMOW_REGIONS), "region": list(FMOW_REGIONS.values())}
    return {"rgb_metadata.csv": metadata, "country_code_mapping.csv": mapping}


def _camelyon17(rows, rng):
    slide = np.sort(rng.permutation(50)[_skewed(rng, 50, len(rows))])
    columns = {"patient": _named("{:03}", slide * 4 // 5 * 2), "node": slide % 5}
    columns |= {"x_coord": rows, "y_coord": 960, "tumor": rows % 2, "slide": slide}
    return {"metadata.csv": columns | {"center": slide // 10, "split": 1 * (rows % 11 == 0)}}


def _iwildcam(rows, rng):
    sequences = 36_292
    sequence = np.sort(rows % sequences)
    camera, label = (_skewed(rng, kinds, sequences)[sequence] for kinds in (323, 182))
    seen = rng.choice(["train", "id_val", "id_test"], sequences, p=[0.9, 0.05, 0.05])[sequence]
    metadata = {
        "split": np.select([camera % 10 == 3, camera % 7 == 5], ["val", "test"], seen),
        "location_remapped": camera,
        "location": 2 * camera,
        "sequence_remapped": sequence,
        "seq_id": _named("{:08x}-21bc-11ea-a13a-137349068a90", sequence),
        "y": label,
        "category_id": 3 * label,
        "datetime": "2013-06-05 05:44:19.000",
        "filename": _named("{:08x}-21bc-11ea-a13a-137349068a90.jpg", rows),
        "image_id": _named("{:08x}-21bc-11ea-a13a-137349068a90", rows),
    }
    return {"metadata.csv": metadata}


def _waterbirds(rows, rng):
    label = 1 * (rng.random(len(rows)) < 0.23)
    columns = {"img_id": rows + 1, "img_filename": _named("001.Bird/Bird_{}.jpg", rows), "y": label}
    columns |= {"split": rng.choice(3, len(rows), p=[0.4, 0.1, 0.5])}
    columns |= {"place": label ^ (rows % 20 == 0), "place_filename": "/o/ocean/00002178.jpg"}
    return {"metadata.csv": columns}


def _celebA(rows, rng):
    names = {"image_id": _named("{:06}.jpg", rows + 1)}
    attributes = ["Blond_Hair", "Male", *(f"other_{number}" for number in range(38))]
    signs = rng.choice(np.int8([-1, 1]), (40, len(rows)))
    return {
        "list_attr_celeba.csv": names | dict(zip(attributes, signs, strict=True)),
        "list_eval_partition.csv": names | {"partition": np.digitize(rows, [162_770, 182_637])},
    }


def _amazon(rows, rng):
    seen = np.repeat([0, 2, 4], [245_502, 46_950, 46_950])
    split = np.concatenate([seen, np.repeat([1, 3, -1], [100_050, 100_050, 1000])])
    rows = np.arange(len(split))
    user = np.select(
        [split == 1, split == 3], [1252 + rows % 1334, 2586 + rows % 1334], rows % 1252
    )
    reviews = {
        "reviewerID": _named("A{:04}", user),
        "asin": _named("B{:06}", rows % 200_000),
        "reviewTime": "06 15, 2015",
        "unixReviewTime": 1434326400,
        "reviewText": _named('Number {},\n"fair"', rows),
        "summary": "NA",
        "verified": rows % 2 == 0,
        "overall": 5.0 - _skewed(rng, 5, len(rows)),
        "category": "Books",
        "reviewYear": 2015,
    }
    return {"reviews.csv": reviews, "splits/user.csv": {"split": split}}
