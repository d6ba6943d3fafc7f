import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from adame.data.copies import _Ranks, group_column, near_copies
from adame.data.inputs import make_images, make_texts
from adame.data.tables.features import make_features
from tests.data.repeated_visits import visits


def found_in(frame):
    return near_copies(make_features(frame), np.zeros(len(frame), int)).likely


def tied(numbers):
    return (np.bincount(numbers)[numbers] > 1).mean()


@pytest.mark.parametrize(
    "kind",
    [{}, {"each": 2}, {"each": 40, "patients": 50}, {"columns": 60, "noise": 0.2}, {"columns": 5}],
    ids=str,
)
def test_the_visits_of_a_patient_are_found_without_an_id(kind):
    frame, who, *_ = visits(**kind)
    numbers = found_in(frame)
    assert (pd.Series(numbers).groupby(who).nunique() == 1).mean() > 0.95
    assert len(set(numbers)) > 0.85 * len(set(who))


def test_columns_that_change_at_every_visit_do_not_hide_the_copies():
    frame, who, *_ = visits()
    rng = np.random.default_rng(1)
    frame = frame.assign(pulse=rng.normal(size=len(who)), day=rng.random(len(who)))
    assert (pd.Series(found_in(frame)).groupby(who).nunique() == 1).mean() > 0.95


def test_a_few_repeated_records_are_found_among_many_others():
    frame = visits(3000, each=1)[0]
    numbers = found_in(pd.concat([frame, frame[:5]], ignore_index=True))
    assert numbers[-5:].tolist() == numbers[:5].tolist()
    assert len(set(numbers)) == 3000


def test_equal_rows_of_a_coarse_table_are_different_people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.poisson([30, 1, 2, 0.3], (4000, 4)), dtype=float)
    assert frame.duplicated().mean() > 0.5
    assert tied(found_in(frame)) < 0.01


@pytest.mark.parametrize("name", ["tables/compas.parquet", "heart.csv"])
def test_real_tables_of_different_people_have_next_to_no_copies(shared_data, name):
    frame = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(shared_data / name)
    frame = frame.drop(columns=["label", "domain", "disease", "hospital"], errors="ignore")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("number"), float))
    assert group_column(frame, list(frame)) is None
    assert tied(found_in(frame)) < 0.01


@pytest.mark.parametrize(("name", "noise"), [("ref", 0.05), ("patient no", 0.6)])
def test_an_id_that_ties_near_copies_is_the_group(name, noise):
    frame, who, *_ = visits(noise=noise)
    for ids in (who.astype(float), [f"P{number}" for number in who]):
        table = frame.assign(**{name: ids})
        assert group_column(table, list(table)) == name


def test_a_wide_table_of_integers_is_ranked_once_and_its_id_is_found(monkeypatch):
    rng, who, ranked = np.random.default_rng(0), np.arange(600) // 4, []
    cells = rng.integers(50, size=(150, 200))[who] + rng.integers(2, size=(600, 200))
    frame, rank = pd.DataFrame(cells, dtype=float).add_prefix("x").assign(ref=1.0 * who), _Ranks.of
    monkeypatch.setattr(_Ranks, "of", lambda part: ranked.append(part.shape) or rank(part))
    assert group_column(frame, list(frame)) == "ref" and ranked == [(600, 64)]


@pytest.mark.parametrize("name", ["postcode", "ZIP", "sector"])
def test_a_postcode_is_no_group(name):
    rng = np.random.default_rng(0)
    place = rng.integers(150, size=3000)
    frame = pd.DataFrame({name: 1000.0 + place, "rent": rng.random(150)[place]})
    frame = frame.assign(age=rng.integers(18, 80, 3000) * 1.0, income=rng.lognormal(size=3000))
    assert group_column(frame, list(frame)) is None
    assert tied(found_in(frame)) < 0.05


def test_a_quantity_that_the_other_columns_follow_is_no_group():
    size = np.random.default_rng(0).integers(100, size=2000).astype(float)
    noise = np.random.default_rng(1).normal(size=(2000, 4))
    frame = pd.DataFrame(size[:, None] + noise).add_prefix("x").assign(size=size)
    assert group_column(frame, list(frame)) is None


def test_an_edited_text_is_a_copy_and_a_short_one_is_not():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.integers(500, size=60)) for _ in range(50)]
    texts += [f"{texts[0].upper()}, thanks!", "Great product", "Great product"]
    numbers = near_copies(make_texts(texts), np.zeros(53, int)).clear
    assert numbers[50] == numbers[0] and len(set(numbers)) == 52


def test_a_picture_that_was_saved_again_is_a_copy():
    def saved(pixels, **options):
        Image.fromarray(pixels).resize((32, 32)).save(content := io.BytesIO(), **options)
        return content.getvalue()

    pictures = np.random.default_rng(0).integers(256, size=(100, 8, 8), dtype=np.uint8)
    files = [saved(pixels, format="PNG") for pixels in pictures]
    files += [saved(pixels, format="JPEG", quality=80) for pixels in pictures[:20]]
    numbers = near_copies(make_images(files), np.zeros(120, int)).clear
    assert numbers[100:].tolist() == numbers[:20].tolist() and len(set(numbers)) == 100
