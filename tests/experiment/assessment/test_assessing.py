import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import Ridge

from adame import AdaMERegressor, assess, load
from adame.errors import InputError
from tests.data.repeated_visits import visits
from tests.model.store_models import STORED
from tests.projects import DOMAINS, adame, all_runs


def assessed(data, *arguments, **options):
    return assess(data, *arguments, log=False, **options).table


def test_two_models_get_the_figures_of_their_own_predictions(registered, new, tmp_path):
    models = [word for name in ("poor", "good") for word in ("--model", registered / name)]
    ran = adame(tmp_path, "assess", registered / "new.csv", *models, "--out", "out").ok()
    table = json.loads((tmp_path / "out/table.json").read_text())
    assert [row["method"] for row in table["rows"]] == ["poor", "good"]
    wrong = {}
    for row in table["rows"]:
        answers = load(registered / row["method"]).predict_frame(new)
        wrong[row["method"]] = (answers["prediction"] != new["label"]).astype(float)
        errors = wrong[row["method"]].groupby(new["domain"]).mean()
        assert {d: e["mean"] for d, e in row["domains"].items()} == pytest.approx(errors.to_dict())
        assert row["worst"]["mean"] == pytest.approx(errors.max())
        auroc = metrics.roc_auc_score(new["label"], answers["probability_yes"])
        assert row["metrics"]["auroc"]["average"]["mean"] == pytest.approx(auroc, abs=1e-5)
    for domain, gaps in (wrong["good"] - wrong["poor"]).groupby(new["domain"]):
        found = table["differences"]["poor"]["domains"][domain]
        assert found["mean"] == pytest.approx(gaps.mean())
        assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * gaps.sem(), rel=0.15)
    assert "good - poor" in ran.out

    (run,) = all_runs(tmp_path)
    assert table["rows"][0]["runs"] == [run.info.run_id] and run.info.status == "FINISHED"
    assert run.data.tags["adame.data_hash"] == table["rows"][0]["data_hash"]
    assert run.data.tags["adame.model.good"] == load(registered / "good").manifest["digest"]
    assert run.data.metrics["good/test/worst_error"] == table["rows"][1]["worst"]["mean"]
    written = "".join(file.read_text() for file in (tmp_path / "out").iterdir())
    assert str(registered.parent) not in written + str(run.data)


def test_a_column_of_predictions_is_scored_as_its_model_is(registered, new):
    answers = load(registered / "good").predict_frame(new)
    new = new.join(answers).assign(chance=answers["probability_yes"])
    new["prediction"] = new["prediction"].str.upper()
    columns = ["prediction", "chance", "probability", "probability_no"]
    model, classes, *chances = assessed(new, registered / "good", columns).rows
    assert classes.domains == model.domains and "log_loss" not in classes.metrics
    for row in chances:
        for name, metric in model.metrics.items():
            assert row.metrics[name].worst.mean == pytest.approx(metric.worst.mean, abs=1e-5)


def test_values_need_no_model_and_a_file_gives_what_a_frame_does(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"site": random.choice(["a", "b"], 900), "price": random.normal(9, 2, 900)}
    )
    frame["guess"] = frame["price"] + random.normal(0, np.where(frame["site"] == "a", 1, 3))
    frame.to_csv(tmp_path / "prices.csv", sep=";", decimal=",", index=False)
    misses = ((frame["guess"] - frame["price"]) ** 2).groupby(frame["site"]).mean() ** 0.5
    for data in (frame, tmp_path / "prices.csv"):
        (row,) = assessed(data, predictions="guess", label="price", domain="site").rows
        assert row.measure == "rmse" and row.worst.mean == pytest.approx(misses["b"])


def test_amounts_with_a_unit_or_a_slip_are_not_taken_for_classes():
    amounts = np.arange(40) + 0.5
    frame = pd.DataFrame({"label": [f"{amount} kg" for amount in amounts], "guess": amounts + 2})
    assert assessed(frame, predictions="guess").rows[0].worst.mean == pytest.approx(2)
    with pytest.raises(InputError, match="row 1, column 'label'"):
        assessed(frame.replace("0.5 kg", "light"), predictions="guess")


def test_of_many_classes_one_that_is_only_predicted_is_a_mistake():
    frame = pd.DataFrame({"label": [*"abcdefghijkl"], "guess": [*"abcdefghijkz"]})
    assert assessed(frame, predictions="guess").rows[0].worst.mean == pytest.approx(1 / 12)
    with pytest.raises(InputError, match="none of the classes"):
        assessed(frame.assign(guess=[*"xyz"] * 4), predictions="guess")


def test_a_slip_in_a_label_is_not_blamed_on_the_probabilities():
    frame = pd.DataFrame({"label": ["yes", "no", "no."], "score": [0.9, 0.2, 0.1]})
    with pytest.raises(InputError, match=r"The labels have 3: 'no', 'no\.', 'yes'"):
        assessed(frame, predictions="score")


def test_a_regression_that_takes_the_domain_gets_it_from_any_column(new, tmp_path):
    columns, values = new[["a", "b"]], new["a"] * (new["domain"] == "north") + new["b"]
    model = AdaMERegressor(members=[Ridge()], folds=2, rounds=1, domain_known=True)
    model.fit(columns, values, sample_domain=new["domain"]).save(tmp_path / "model")
    misses = model.predict(columns, sample_domain=new["domain"]) - values
    data = columns.assign(value=values, site=new["domain"])
    (row,) = assessed(data, tmp_path / "model", label="value", domain="site").rows
    assert row.average.mean == pytest.approx(np.sqrt(np.mean(misses**2)), rel=1e-4)


def test_several_files_are_read_as_one(registered, new, tmp_path):
    for number, (_, rows) in enumerate(new.groupby("domain", sort=False)):
        rows = rows.drop(columns="domain").iloc[:, ::-1] if number else rows.drop(columns="domain")
        (tmp_path / f"{number}.csv").write_text(
            rows.to_csv(index=False) + "Total,1,2,3\n" * (not number)
        )
    (whole,) = assessed(new, registered / "good").rows
    (row,) = assessed(tmp_path, registered / "good", domain="file").rows
    assert [row.domains[str(k)] for k in range(3)] == [whole.domains[name] for name in DOMAINS]


@pytest.mark.parametrize("stored", ["format-1-table", "format-3-text", "format-3-image"])
def test_a_stored_model_of_any_kind_is_assessed(stored, tmp_path):
    shutil.unpack_archive(STORED / f"{stored}.zip", tmp_path)
    [inputs], model = tmp_path.glob("inputs*"), load(tmp_path / "model")
    truth = model.class_names[0]
    if inputs.is_dir():
        shutil.copytree(inputs, tmp_path / "images" / "all" / truth)
        data = [tmp_path / "images", shutil.make_archive(inputs, "zip", tmp_path / "images")]
    else:
        data = [pd.read_csv(inputs).assign(label=truth)]
    for rows in data:
        table = assessed(rows, model, label="label", domain="none")
        assert table.rows[0].worst.mean == pytest.approx(np.mean(model.predict(inputs) != truth))
        assert table.changes_note


def test_three_classes_are_ranked_by_the_positive_one():
    chances = np.random.default_rng(0).dirichlet([1, 1, 1], 600)
    labels = np.array([*"xyz"])[
        (chances.cumsum(axis=1) < np.linspace(0, 0.99, 600)[:, None]).sum(1)
    ]
    frame = pd.DataFrame(chances[:, ::-1], columns=["p_z", "p_y", "p_x"]).assign(label=labels)
    (row,) = assessed(frame, predictions="p", domain="none", positive="y").rows
    expected = {
        "log_loss": metrics.log_loss(labels, chances),
        "auroc": metrics.roc_auc_score(labels == "y", chances[:, 1]),
    }
    assert {name: row.metrics[name].worst.mean for name in expected} == pytest.approx(
        expected, 1e-5
    )


def test_rows_of_one_group_widen_the_interval(registered, new):
    copies = pd.concat([new.assign(person=new.index)] * 4)
    widths = []
    for group in ("none", "person"):
        average = assessed(copies, registered / "good", group=group).rows[0].lead.average
        widths.append(average.high - average.low)
    assert widths[1] == pytest.approx(2 * widths[0], rel=0.05)


def test_a_weak_slice_is_found_in_a_column_that_no_model_reads():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"Shop": random.choice([*"abcde"], 3000), "size": random.random(3000)})
    frame["label"] = random.integers(0, 2, 3000)
    wrong = random.random(3000) < np.where(frame["Shop"] == "c", 0.4, 0.1)
    table = assessed(frame.assign(theirs=frame["label"] ^ wrong), predictions="theirs")
    assert table.slices[0].columns == ("Shop",) and table.serving == ["Shop"]
    assert table.slices[0].error == pytest.approx(wrong[frame["Shop"] == "c"].mean())


@pytest.mark.parametrize("labels", [{}, {"label": ""}], ids=["no column", "an empty one"])
def test_without_labels_only_the_changes_are_reported(registered, new, tmp_path, labels):
    new.loc[new["domain"] == "south", "a"] = np.nan
    new.drop(columns="label").assign(**labels).to_csv(tmp_path / "in.csv", index=False)
    words = "--model", registered / "good", "--out", "out", "--no-log"
    ran = adame(tmp_path, "assess", "in.csv", *words).ok()
    table = json.loads((tmp_path / "out/table.json").read_text())
    assert table["rows"] == table["slices"] == [] and "a has changed in south" in ran.out
    assert [(change["column"], change["domain"]) for change in table["changes"]] == [("a", "south")]


def test_each_period_of_dated_rows_has_its_figure(new):
    days = pd.date_range("2024-01-01", periods=60).strftime("%d/%m/%Y").repeat(20)
    new = new.assign(day=days, theirs=new["label"].where(new.index < 620, "no"))
    periods = assessed(new, predictions="theirs", domain="none", time="day").rows[0].periods
    errors = {period.name: period.domains["all"].error for period in periods}
    assert errors == pytest.approx({"2024-01": 0, "2024-02": (new["label"][620:] == "yes").mean()})


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        (lambda f: f.drop(columns="place"), "", "lacks columns that the model needs: 'place'"),
        (lambda f: f.drop(columns=["place", "label"]), "", "needs: 'place'"),
        (lambda f: f, "--label truth", "no column 'truth'"),
        (lambda f: f, "--predictions theirs", "no column 'theirs'"),
        (lambda f: f.drop(columns="domain"), "--promote demo", "no column 'domain'"),
        (lambda f: f.replace({"no": "maybe"}), "", "'maybe'"),
        (lambda f: f.assign(p="nope"), "--predictions p", "'nope'"),
        (lambda f: f.assign(p=f["place"]), "--predictions p", "probability from 0 to 1"),
        (lambda f: f.assign(p_no=0.2, p_yes=0.2), "--predictions p", "add up to 0.4"),
        (lambda f: f.assign(label=f["label"].mask(f.index == 5)), "", "row 7, column 'label'"),
        (lambda f: f.assign(day=["2024-01-31"] * 1199 + ["soon"]), "--time day", "row 1201"),
        (lambda f: f[:0], "", "no rows"),
        (lambda f: f, "--task regression", "cannot be assessed together"),
        (lambda f: f, "--model models:/demo/1", "has no models:/demo/1"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(registered, new, tmp_path, change, words, message):
    change(new).to_csv(tmp_path / "in.csv", index=False)
    words = "--model", registered / "good", "--out", "out", *words.split()
    ran = adame(tmp_path, "assess", "in.csv", *words)
    assert ran.code == 2 and message in ran.err, ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_only_an_earlier_assessment_is_replaced(registered, new, tmp_path):
    def write(folder):
        assessed(new.assign(domain="one"), predictions="label", out=folder)

    write(tmp_path / "out")
    (tmp_path / "out/notes.txt").write_text("mine")
    write(tmp_path / "out")
    assert (tmp_path / "out/notes.txt").read_text() == "mine"
    (tmp_path / "out/report.html").write_text("mine")
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/table.json").write_bytes((registered / "results/table.json").read_bytes())
    taken = "out", "out/notes.txt", "copy", registered / "good", registered / "results/new"
    for folder in taken:
        with pytest.raises(InputError, match="Name a"):
            write(tmp_path / folder)
    assert (tmp_path / "out/report.html").read_text() == "mine"


def test_names_stay_text_on_the_page(new):
    new = new.assign(domain=new["domain"] + "<script>", **{"<img src=x>": new["label"]})
    page = assess(new, predictions="<img src=x>", log=False).html
    assert "<script>" not in page and "<img src=x>" not in page and "&lt;script&gt;" in page


def test_a_column_of_people_is_the_group_and_no_slice_names_one():
    frame, who, ill, _ = visits(patients=40, each=20)
    frame = frame.assign(patient=[f"person {k}" for k in who], label=ill, theirs=ill ^ (who < 4))
    found, as_rows = (assessed(frame, predictions="theirs", group=g) for g in (None, "none"))
    assert (found.data["group"], as_rows.data["group"]) == ("patient", None)
    assert found.rows[0].lead.average.high > 0.2 > as_rows.rows[0].lead.average.high
    assert "person" not in str(found.slices + as_rows.slices)


def test_the_parts_of_another_column_are_no_change(registered, new):
    assert assessed(new, registered / "good", domain="place").changes == []
    [change] = assessed(new.assign(a=np.nan), registered / "good", domain="place").changes
    assert (change.column, change.domain) == ("a", None)


def test_a_few_rows_that_agree_are_no_clear_difference():
    frame = pd.DataFrame({"label": [0, 1] * 6, "domain": ["few"] * 3 + ["more"] * 9})
    frame = frame.assign(right=frame["label"], wrong=1 - frame["label"])
    gaps = assessed(frame, predictions=["right", "wrong"]).differences["right"].domains
    assert gaps["few"].low == 0 < gaps["more"].low
