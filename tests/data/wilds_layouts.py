"""Small, learnable data sets in the on-disk layouts of WILDS.

Each `write_<name>(root)` writes `root/<name>_v<version>/` and returns that folder; `root` is then
a value for `data.path`. An image's colour gives its class, and its top rows give its domain.
"""

import csv
from itertools import product

import numpy as np
import pandas as pd
from PIL import Image

COLOURS = ((210, 40, 40), (40, 210, 40), (40, 40, 210))
FMOW_CATEGORIES = ("airport", "crop_field", "zoo")  # classes 0, 11 and 61
FMOW_REGIONS = {
    "JPN": "Asia",
    "FRA": "Europe",
    "KEN": "Africa",
    "BRA": "Americas",
    "AUS": "Oceania",
}


def write_fmow(root, copies=4, size=32):
    """Five regions and "Other", three classes, `seq` rows, and rows that are in no split."""
    folder, rng = _start(root, "fmow", "1.1")
    countries = [*FMOW_REGIONS, "XKX"]  # the last is not in the mapping, so its region is "Other"
    kinds = [("train", 2010)] * copies + [("val", 2011), ("test", 2012)]  # then id_val and id_test
    kinds += [("val", 2014), ("test", 2017), ("seq", 2012), ("train", 2016)]
    rows = []
    for (split, year), domain, label in _shuffled(rng, kinds, range(6), range(3)):
        fraction = ".123" if len(rows) % 3 == 1 else ""  # the real file mixes the two forms
        _image(folder / "images" / f"rgb_img_{len(rows)}.png", label, domain, size, rng)
        rows.append(
            {
                "split": split,
                "img_path": f"{split}/{label}/{label}_{domain}_{len(rows) % 4}/{len(rows)}_rgb.jpg",
                "timestamp": f"{year}-06-15T10:30:00{fraction}Z",
                "country_code": countries[domain],
                "category": FMOW_CATEGORIES[label],
            }
        )
    rows[[row["timestamp"][:4] for row in rows].index("2010")]["timestamp"] = "2002-03-04T00:00:00Z"
    pd.DataFrame(rows).to_csv(folder / "rgb_metadata.csv", index=False)
    mapping = pd.DataFrame(FMOW_REGIONS.items(), columns=["alpha-3", "region"])
    mapping.to_csv(folder / "country_code_mapping.csv", index=False)
    return folder


def write_camelyon17(root, copies=2, size=32):
    """Five hospitals of four patients each. wilds makes hospital 1 `val` and hospital 2 `test`."""
    folder, rng = _start(root, "camelyon17", "1.0")
    rows = []
    for split, slide, tumor in _shuffled(rng, [0] * copies + [1], range(20), range(2)):
        patient, x, y = f"{slide * 4:03}", 96 * len(rows), 960
        slide_name = f"patient_{patient}_node_{slide % 5}"
        path = folder / "patches" / slide_name / f"patch_{slide_name}_x_{x}_y_{y}.png"
        _image(path, tumor, slide // 4, size, rng)
        rows.append((patient, slide % 5, x, y, tumor, slide, slide // 4, split))
    columns = ["patient", "node", "x_coord", "y_coord", "tumor", "slide", "center", "split"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "metadata.csv")
    return folder


def write_iwildcam(root, copies=2, size=32):
    """Twelve cameras to train on and four unseen ones, each taking sequences of two frames."""
    folder, rng = _start(root, "iwildcam", "2.0")
    visits = [*product(["train"] * copies, range(12)), *product(("id_val", "id_test"), range(4))]
    visits += [("val", 12), ("val", 13), ("test", 14), ("test", 15)]
    rows = []
    for sequence, ((split, location), label) in enumerate(_shuffled(rng, visits, range(3))):
        for frame in range(2):
            name = f"{sequence:04x}-{frame}.jpg"
            _image(folder / "train" / name, label, location % 6, size, rng)
            rows.append((split, location, sequence, label, f"2013-06-05 05:44:1{frame}.000", name))
    columns = ["split", "location_remapped", "sequence_remapped", "y", "datetime", "filename"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "metadata.csv")
    return folder


def write_waterbirds(root, copies=12, size=32):
    folder, rng = _start(root, "waterbirds", "1.0")
    rows = []
    for split, place, label in _shuffled(rng, [0] * copies + [1, 2] * 4, range(2), range(2)):
        name = f"{label + 1:03}.Bird/Bird_{len(rows):04}.jpg"
        _image(folder / name, label, place, size, rng)
        rows.append((len(rows) + 1, name, label, split, place))
    columns = ["img_id", "img_filename", "y", "split", "place"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "metadata.csv", index=False)
    return folder


def write_celebA(root, copies=12, size=32):
    folder, rng = _start(root, "celebA", "1.0")
    rows = []
    for split, male, blond in _shuffled(rng, [0] * copies + [1, 2] * 4, range(2), range(2)):
        name = f"{len(rows) + 1:06}.jpg"
        _image(folder / "img_align_celeba" / name, blond, male, size, rng)
        rows.append((name, -1, 2 * blond - 1, 2 * male - 1, split))
    table = pd.DataFrame(rows, columns=["image_id", "Bald", "Blond_Hair", "Male", "partition"])
    table.drop(columns="partition").to_csv(folder / "list_attr_celeba.csv", index=False)
    table[["image_id", "partition"]].to_csv(folder / "list_eval_partition.csv", index=False)
    return folder


def write_amazon(root, copies=3, users=12):
    """Reviewers to train on, half as many unseen ones, and reviews that are in no split."""
    folder, rng = _start(root, "amazon", "2.1")
    verdicts = ("awful", "poor", "fair", "good", "superb")
    topics = ("novel", "kettle", "album")
    few = users // 4
    visits = [*product([0] * copies, range(users)), *product((2, 4, -1), range(few))]
    visits += [(1 if unseen < few else 3, users + unseen) for unseen in range(2 * few)]
    rows, splits = [], []
    for (split, user), label in _shuffled(rng, visits, range(5)):
        splits.append(split)
        rows.append(
            {
                "reviewerID": f"A{user:03}",
                "asin": f"B{len(rows) % 7:04}",
                "reviewTime": "06 15, 2015",
                "unixReviewTime": 1434326400,
                "reviewText": f'This {topics[user % 3]} is {verdicts[label]},\n"{verdicts[label]}"',
                "summary": "NA",
                "verified": True,
                "overall": label + 1.0,
                "category": "Books",
                "reviewYear": 2015,
            }
        )
    pd.DataFrame(rows).to_csv(folder / "reviews.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    (folder / "splits").mkdir(exist_ok=True)
    pd.DataFrame({"split": splits}).to_csv(folder / "splits" / "user.csv", index=False)
    return folder


WRITERS = {
    "fmow": write_fmow,
    "camelyon17": write_camelyon17,
    "iwildcam": write_iwildcam,
    "waterbirds": write_waterbirds,
    "celebA": write_celebA,
    "amazon": write_amazon,
}


def _start(root, name, version):
    folder = root / f"{name}_v{version}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"RELEASE_v{version}.txt").write_text(f"{name} {version}, generated for tests\n")
    return folder, np.random.default_rng(0)


def _shuffled(rng, *factors):
    combinations = list(product(*factors))
    return [combinations[index] for index in rng.permutation(len(combinations))]


def _image(path, label, domain, size, rng):
    pixels = np.array(COLOURS[label]) + rng.normal(0, 25, (size, size, 3))
    pixels[: size // 4] = 50 * domain
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
