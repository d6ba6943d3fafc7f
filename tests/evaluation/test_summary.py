import json
from dataclasses import replace

import numpy as np
import pytest
from mlflow.utils.validation import _validate_metric_name, _validate_tag_name

from adame.errors import InputError
from adame.evaluation.predictions import load_predictions, save_predictions
from adame.evaluation.summary import save_evaluation, with_rounds
from adame.experiment.reporting.replicates import load_evaluation
from adame.experiment.tracking import evaluation_log
from tests.evaluation.made_evaluations import HOSTILE_DOMAINS, make_evaluated, make_examples


def test_what_is_saved_is_read_back_and_has_the_same_bytes_each_time(tmp_path):
    for folder in (tmp_path / "a", tmp_path / "b"):
        made = make_evaluated(make_examples(HOSTILE_DOMAINS))
        save_evaluation(made.evaluation, folder)
        save_predictions(made.predictions, folder)
    assert load_evaluation(folder) == made.evaluation
    assert np.array_equal(load_predictions(folder).predicted, made.predictions.predicted)
    for name in ("evaluation.json", "predictions.npz"):
        assert (tmp_path / "a" / name).read_bytes() == (folder / name).read_bytes()


@pytest.mark.parametrize("keep", [0, 0.5])
def test_cut_predictions_name_the_command_that_fixes_them(tmp_path, keep):
    save_predictions(make_evaluated(make_examples()).predictions, tmp_path)
    content = (tmp_path / "predictions.npz").read_bytes()
    (tmp_path / "predictions.npz").write_bytes(content[: int(keep * len(content))])
    with pytest.raises(InputError, match=r"damaged\. Run `adame evaluate`"):
        load_predictions(tmp_path)


def test_damaged_or_newer_files_are_refused(tmp_path):
    (tmp_path / "evaluation.json").write_text(json.dumps({"format": 1, "delta": "small"}))
    (tmp_path / "rounds.json").write_text(json.dumps({"format": 1, "rounds": [{}]}))
    np.savez(tmp_path / "predictions.npz", format=99)
    with pytest.raises(InputError, match="adame evaluate"):
        load_evaluation(tmp_path)
    with pytest.raises(InputError, match="adame boost"):
        with_rounds(None, tmp_path / "rounds.json")
    with pytest.raises(InputError, match="Upgrade"):
        load_predictions(tmp_path)


def test_the_held_out_error_and_the_bound_read_no_test_label():
    examples = make_examples()
    made = make_evaluated(examples)
    flipped = np.where(examples.splits == "test", 1 - examples.labels, examples.labels)
    other = make_evaluated(replace(examples, labels=flipped))
    first, others = made.evaluation.methods["adame"], other.evaluation.methods["adame"]
    assert (first.held_out, first.bound) == (others.held_out, others.bound)
    assert sum(domain.n for domain in first.held_out.domains.values()) == 90


def test_a_model_that_saw_its_fit_rows_has_no_held_out_error():
    assert make_evaluated(make_examples()).evaluation.methods["erm"].held_out is None
    published = make_evaluated(make_examples(), scheme="train").evaluation
    assert all(method.held_out is None for method in published.methods.values())


def test_the_bound_is_logged_term_by_term():
    logged = evaluation_log.method_metrics(make_evaluated(make_examples()).evaluation, "adame")
    terms = ("margin_loss", "gate_complexity", "member_complexity", "log_n", "c", "rho_union")
    for prefix in ("theorem1", "theorem1/domain/east"):
        assert logged[f"{prefix}/total"] == pytest.approx(
            sum(logged[f"{prefix}/{t}"] for t in terms)
        )


def test_any_domain_gets_its_own_key_that_mlflow_takes():
    names = (*HOSTILE_DOMAINS, "..", "a&b", "a+b", "W" * 150 + "-2")
    evaluation = make_evaluated(make_examples(names), max_domains=20).evaluation
    logged, tags = (
        evaluation_log.method_metrics(evaluation, "adame"),
        evaluation_log.name_tags(evaluation),
    )
    for key in (*logged, *evaluation_log.overview_metrics(evaluation)):
        _validate_metric_name(key)
        assert len(key) <= 250
    assert tags.pop("adame.positive") == evaluation.positive
    for key, name in tags.items():
        _validate_tag_name(key)
        error = evaluation.methods["adame"].splits["test"].domains[name].error
        assert logged[f"test/error/{key.removeprefix('domain.')}"] == error
    assert sorted(tags.values()) == sorted(names)
