import base64
import hashlib
import io
import json
import re
import shlex
from dataclasses import asdict, replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

from adame.data.inspection import inspect
from adame.data.sources.registry import load_source
from adame.data.splits.splitting import SplitParams, make_partition
from adame.evaluation.report.page import render_mistakes, render_page
from adame.evaluation.report.panels import Confusion, confident_mistakes
from adame.evaluation.report.plots import Lettering, _mixtures, gate_by_domain, plot_files
from adame.evaluation.report.table import build_table
from adame.experiment.params.sections import data_params
from adame.experiment.reporting.replicates import load_evaluation, remeasured
from adame.experiment.tracking.evaluation_log import setting_metrics
from adame.methods.params import ObjectiveParams
from adame.provenance.storage import write_json
from tests.evaluation.made_evaluations import (
    HOSTILE_CLASSES,
    HOSTILE_DOMAINS,
    make_evaluated,
    make_examples,
    make_replicates,
)
from tests.evaluation.test_recommendation import advised

NAMES = ("error_by_domain", "error_by_mixture", "objective_by_round", "alpha", "gate_by_domain")
PLOTS = {f"plots/{name}.png": b"" for name in NAMES}


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def shape(self):
        return {(tag, key) for tag, attributes in self.tags for key in ("", *attributes)}


def page_of(examples, count=1, **options):
    return rendered(examples, make_replicates(examples, count, **options))


def rendered(examples, replicates):
    data = inspect(examples).as_json() | {"name": "<b>visits</b>.csv"}
    return render_page(build_table("made", replicates), replicates, data, PLOTS)


def mistakes_page(examples, **options):
    replicates = make_replicates(examples, 1, **options)
    return render_mistakes(build_table("made", replicates), replicates, "<b>a", examples.inputs)


def mistakes_of(made, inputs, domain):
    in_domain = made.predictions.domains == domain
    return confident_mistakes(
        made.outcomes("erm").take(in_domain), made.predictions.rows[in_domain], inputs
    )


def words(page):
    return " ".join("".join(Parsed(page.partition("<main>")[2]).texts).split())


def make_values():
    examples = make_examples(kind="table")
    noise = np.random.default_rng(0).normal(size=len(examples))
    return replace(examples, labels=noise * (1 + 3 * examples.domains), class_names=())


@pytest.mark.parametrize("kind", ["image", "text", "table"])
def test_hostile_names_add_no_element_and_the_page_asks_for_nothing(kind):
    page = page_of(make_examples(HOSTILE_DOMAINS, HOSTILE_CLASSES, kind=kind))
    hostile = Parsed(page)
    plain = Parsed(page_of(make_examples([f"a long name {k}" for k in range(7)], kind=kind)))
    assert hostile.shape() == plain.shape()
    assert [tag for tag, _ in hostile.tags].count("script") == 1
    assert not set(page) & {"\x1b", "\u202e"}
    assert "<i>review" not in page and "<u>" not in page
    links = [a[key] for _, a in hostile.tags for key in ("src", "href") if key in a]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert {link[1:] for link in links if link[0] == "#"} <= {a.get("id") for _, a in hostile.tags}


@pytest.mark.parametrize(
    ("kind", "example"), [("image", "image/jpeg"), ("text", "review&lt;"), ("table", "Zürich")]
)
def test_examples_are_on_the_page_of_mistakes_alone_and_stay_text(kind, example):
    examples = make_examples(HOSTILE_DOMAINS, HOSTILE_CLASSES, kind=kind)
    page = mistakes_page(examples, methods=["erm"])
    assert example in page and example not in page_of(examples, methods=["erm"])
    plain = mistakes_page(make_examples(classes=("first", "second"), kind=kind), methods=["erm"])
    assert Parsed(page).shape() == Parsed(plain).shape()
    assert "<i>review" not in page and "<u>" not in page and "<b>a" not in page


def test_the_page_opens_with_the_data_the_question_and_the_answer_and_ends_with_the_theory():
    examples, objective = make_examples(), ObjectiveParams("balanced", {"yes": {"no": 5}})
    params = {"data.label": "ill", "data.domain": "ward"}
    replicates = make_replicates(examples, 1, objective=objective, params=params)
    page, chosen = rendered(examples, replicates), build_table("made", replicates).recommended
    assert "<title>&lt;b&gt;visits&lt;/b&gt;.csv" in page
    places = [
        words(page).index(text)
        for text in (
            *("180 texts, from 3 domains (ward)", "The label, ill,", "no 50% yes 50%"),
            *("each class counts equally", "taking yes for no costs 5", "is not known"),
            *(f"Ship {chosen.row.removesuffix('/test')}", chosen.why, "95%: "),
            *("Confusion matrices", "Calibration", "Appendix", "Theorem 1", "Lineage"),
        )
    ]
    assert places == sorted(places)


def test_test_labels_do_not_change_which_row_the_page_ships_or_the_order_of_the_rest():
    def choice(made):
        page = rendered(examples, [made])
        return re.findall(r'<th scope="row">(.*?)</th>', page.split('class="choice"')[1])[:6]

    examples = make_examples()
    honest = make_evaluated(examples)
    flipped = replace(examples, labels=examples.labels ^ (examples.splits == "test"))
    recounted = remeasured(honest, flipped, make_partition(examples, SplitParams(folds=2), 0))
    assert recounted.evaluation != honest.evaluation
    assert choice(replace(recounted, held_out=honest.held_out)) == choice(honest)


@pytest.mark.parametrize("classes", [2, 5])
def test_confusion_and_calibration_agree_with_scikit_learn(classes):
    made = make_evaluated(make_examples(classes=tuple("abcde"[:classes]), size=200))
    outcomes = made.outcomes("erm")
    found = Confusion.of(outcomes)
    counts = [[found.counts[true, guess] for guess in range(classes)] for true in range(classes)]
    assert counts == confusion_matrix(outcomes.labels, outcomes.predicted).tolist()
    event, chance = outcomes.predicted == outcomes.labels, outcomes.confidence
    if classes == 2:
        event, chance = outcomes.labels, expit(np.where(outcomes.labels, 1, -1) * outcomes.log_odds)
    stated, seen, low, high = np.transpose(found.calibration)
    assert np.allclose([seen, stated], calibration_curve(event, chance, n_bins=10), atol=1e-5)
    assert (low < high).all()


def test_many_classes_and_domains_give_a_page_of_bounded_size():
    domains, classes = ([f"{kind} {k}" for k in range(n)] for kind, n in (("site", 10), ("c", 60)))
    page = page_of(make_examples(domains, classes, size=240), methods=["adame"])
    assert page.count('class="heat"') == 10 and 'class="matrix' not in page
    assert "2 more domains" in page and len(page) < 400_000


def test_a_mixture_of_rmses_is_that_of_the_pooled_rows():
    examples = make_values()
    made = make_evaluated(examples, methods=["erm-ensemble"])
    table = build_table("made", [made])
    line = _mixtures(table, Lettering.covering([])).axes[0].lines[0]
    assert np.interp(1 / 3, *line.get_data()) == pytest.approx(table.rows[0].average.mean, 1e-3)
    page = rendered(examples, [made])
    assert 'data-power="2"' in page and "Residuals" in page and "Calibration" not in page
    assert 'data-power="1"' in page_of(make_examples())


def test_the_policy_allows_exactly_the_page_s_own_script():
    page = page_of(make_examples())
    script = page.split("<script>")[1].split("</script>")[0]
    assert base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() in page


def test_each_row_opens_to_its_runs_and_to_a_command_that_a_shell_reads_as_meant():
    examples = make_examples(HOSTILE_DOMAINS[:4])
    replicates = make_replicates(examples, 2)
    table = build_table("made", replicates)
    page = rendered(examples, replicates)
    commands = [shlex.split(text) for text in Parsed(page).texts if text.startswith("adame trace ")]
    assert commands == [["adame", "trace", row.id] for row in table.rows]
    assert all(run in page for row in table.rows for run in row.runs)
    assert all(run in page for measured in replicates for run in measured.record.upstream.values())


def test_the_page_is_the_same_each_time_and_holds_no_path_or_address():
    params = {
        "data.path": "/home/ann/data.csv",
        "a.weights": "C:\\Users\\ann\\net\\",
        "data.mirror": "https://host/file?token=ann",
        "a.model": "facebook/dinov2-small",
        "methods": [{"name": "mine", "params": {"notes": "../../ann/notes.txt"}}],
    }
    page = page_of(make_examples(), params=params)
    assert page == page_of(make_examples(), params=params)
    assert "ann" not in page.replace("cannot", "")
    assert all(kept in page for kept in ("…/data.csv", "…/net", "facebook/dinov2-small"))


def test_mistakes_are_the_domain_s_most_confident():
    examples = make_examples(size=200)
    made = make_evaluated(examples)
    found = mistakes_of(made, examples.inputs, 1)
    wrong = made.predictions.wrong("erm") & (made.predictions.domains == 1)
    assert [m.confidence for m in found] == sorted(made.predictions.confidence[0, wrong])[::-1][:12]
    for mistake in found:
        assert mistake.text.endswith(f"number {mistake.example}.")
        assert mistake.label == examples.class_names[examples.labels[mistake.example - 1]]
        assert mistake.predicted != mistake.label


def test_a_mistake_shows_dates_and_texts_as_the_user_wrote_them(tmp_path):
    examples = make_examples()
    days = pd.date_range("1969-12-01", periods=len(examples)).strftime("%Y-%m-%d")
    frame = pd.DataFrame({"seen": days, "note": [f"We came by on {day} to look" for day in days]})
    frame.assign(label=examples.labels, domain="a").to_csv(tmp_path / "t.csv", index=False)
    params = data_params({"source": "files", "path": "t.csv", "whole_row": True}, [])
    found = mistakes_of(
        make_evaluated(examples), load_source(params, tmp_path, False, lambda *_: None).inputs, 0
    )
    assert (
        [mistake.cells for mistake in found]
        == [dict(frame.iloc[mistake.example - 1]) for mistake in found]
        != []
    )


def test_figures_in_the_thousands_have_no_decimals():
    examples = make_values()
    examples = replace(examples, labels=1e5 * examples.labels)
    page = page_of(examples, methods=["erm-ensemble"])
    assert re.search(r"RMSE of \d{6} on", words(mistakes_page(examples, methods=["erm-ensemble"])))
    assert not re.search(r"\d{4}\.\d{3}\b", words(page))


def test_a_method_that_lost_on_the_mean_alone_is_marked_so():
    examples, made = make_examples(), make_evaluated(make_examples())
    methods = {"erm": (1, 0.25), "adame": (20, [0.3, *[0.1] * 9])}
    chosen, lost = advised(methods, 20, 10)
    table = build_table("made", [made])
    rows = [
        replace(row, held_out_note=lost["erm"] * (row.method == "erm-ensemble"))
        for row in table.rows
    ]
    data = inspect(examples).as_json() | {"name": "made"}
    page = render_page(replace(table, rows=rows, recommended=chosen), [made], data, PLOTS)
    assert words(page).count("clearly behind on the mean") == 1


def test_pictures_are_small_and_bare_and_a_missing_one_is_no_failure(tmp_path):
    examples = make_examples(kind="image")
    made = make_evaluated(examples)
    uri = mistakes_of(made, examples.inputs, 0)[0].picture
    picture = Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))
    assert picture.size == (192, 128)
    assert "comment" not in picture.info
    gone = replace(examples.inputs, items=[tmp_path / "gone.png"] * len(examples))
    assert "cannot be read" in mistakes_of(made, gone, 0)[0].text


def test_many_domains_share_their_expert_s_line_in_the_gate_s_chart():
    examples = make_examples([f"user-{number}" for number in range(40)], size=16)
    examples = replace(examples, splits=np.where(examples.domains < 5, "test", examples.splits))
    made = make_evaluated(examples, methods=["adame"], max_domains=3)
    lines = gate_by_domain(made.evaluation, build_table("made", [made]).rows[0])
    assert list(lines)[3:] == ["no expert (5 domains)"]
    assert np.sum(list(lines.values()), axis=1) == pytest.approx(1, abs=1e-4)


def test_letters_that_no_font_has_keep_names_apart():
    say = Lettering.covering(["\U0010fff0", "\U0010fff1"])
    assert (say("a\U0010fff0"), say("a\U0010fff1")) == ("a[10FFF0]", "a[10FFF1]")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("domains", "methods"), [(HOSTILE_DOMAINS, None), (("only",), ["erm"]), (("only",), ["adame"])]
)
def test_every_plot_is_drawn_without_a_warning(domains, methods):
    examples = make_examples(domains)
    replicates = make_replicates(examples, 1, methods=methods, params={"smoke": True})
    files = plot_files(build_table("made", replicates), replicates)
    assert list(files) == list(PLOTS)
    assert all(
        Image.open(io.BytesIO(png)).convert("L").getextrema()[0] < 60 for png in files.values()
    )
    assert "SMOKE RUN" in rendered(examples, replicates)


def test_an_evaluation_that_holds_only_errors_is_still_reported(tmp_path):
    examples = make_examples()
    made = make_evaluated(examples)
    stored = asdict(made.evaluation)
    for method in stored["methods"].values():
        for figures in filter(None, (method["held_out"], *method["splits"].values())):
            del figures["metrics"], figures["measure"]
    write_json(file := tmp_path / "evaluation.json", stored)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 1}))
    old = replace(made, evaluation=load_evaluation(tmp_path))
    table = build_table("made", [old])
    assert f"<b>{table.shipped.worst.mean:.3f}</b>" in rendered(examples, [old])
    assert (
        setting_metrics([old.evaluation], "adame")["test/worst_error"] == table.rows[-1].worst.mean
    )
