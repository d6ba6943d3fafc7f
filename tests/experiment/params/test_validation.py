import pytest

from adame.errors import InputError
from adame.experiment.params.recipes import all_recipes, find_recipe
from adame.experiment.params.sections import flatten, parse_params, read_params
from adame.experiment.params.yaml_file import (
    parse_settings,
    parse_yaml,
    quoted_for_dvc,
    with_values,
)
from adame.experiment.project.creating import params_text
from adame.experiment.project.layout import sections
from adame.learners.plugins.custom import Custom
from adame.methods.params import FinetuneParams

DIGITS = find_recipe("digits").text


def changed(*settings):
    return parse_params(with_values(DIGITS, parse_settings(settings)))


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("boost.beta=1", ["boost.beta", "Did you mean boost.beta"]),
        ("bost.floor=0.1", ["bost", "Did you mean boost"]),
        ("floor=0.1", ["Did you mean boost.floor"]),
        ("boost.floor=1.5", ["boost.floor is 1.5", "nearest valid value is 1"]),
        ("boost.beta2=-1", ["boost.beta2", "at least 0"]),
        ("boost.beta2=.nan", ["boost.beta2"]),
        ("boost.beta2=0,5", ["boost.beta2", "with a point"]),
        ("boost.rounds=2.5", ["boost.rounds"]),
        ("boost.rounds.more=2", ["boost.rounds is not a section"]),
        ("split.scheme=crosfit", ["split.scheme", "crossfit"]),
        ("split.folds=1", ["split.folds", "at least 2"]),
        ("methods=[adamee]", ["methods", "adame"]),
        ("methods=adame", ["methods", "[adame]"]),
        ("replicates=[]", ["replicates", "empty"]),
        ("replicates=[1, 1]", ["replicates", "twice"]),
        ("replicates=['0; ls']", ["replicates"]),
        ("recipe=a b", ["recipe", "ASCII"]),
        ("finetune.families.cnn.kind=cnnn", ["finetune.families.cnn.kind", "cnn"]),
        ("finetune.families.cnn.train.epoch=1", ["finetune.families.cnn.train.epochs"]),
        ("finetune.families.cnn.train.lr=1", ["mean finetune.families.cnn.train.learning_rate"]),
        ("finetune.families={cnn: null}", ["finetune.families is empty"]),
        ("finetune.families.cnn.kind=plugin", ["finetune.families.cnn.kind", "linear"]),
        ("finetune.families.new={width: 3}", ["finetune.families.new.kind is not set", "cnn"]),
        ("finetune.families.new={kind: sklearn, estimator: x}", ["finetune.families.new: "]),
        ("finetune.families.cnn.train.epochs=-1", ["finetune.families.cnn.train.epochs is -1"]),
        ("train_q.learner=cnn", ["train_q.learner is cnn", "must be a section"]),
        ("finetune=null", ["lacks finetune.families"]),
        ("boost.floor", ["KEY=VALUE"]),
        ("boost.floor=[", ["not valid YAML"]),
    ],
)
def test_a_bad_setting_names_the_key_and_the_fix(setting, said):
    with pytest.raises(InputError) as error:
        changed(setting)
    for words in said:
        assert words in str(error.value)


@pytest.mark.parametrize("spelling", ["1e-05", "0.00001", "1E-5", "'1e-5'"])
def test_a_number_may_be_spelt_as_any_tool_writes_it(spelling):
    assert changed(f"boost.beta2={spelling}").boost.beta2 == 1e-5


def test_a_section_with_no_lines_has_its_defaults():
    assert changed("split=null", "boost.weak_learner=") == changed(
        "split={}", "boost.weak_learner={}"
    )


def test_the_params_are_the_library_s_own_classes():
    params = changed("finetune.families={a: {kind: 'mine:Learner', depth: 2, params: {on: true}}}")
    assert params.finetune == FinetuneParams(
        {"a": Custom("mine:Learner", {"depth": 2, "on": True})}
    )


def test_names_that_look_like_numbers_or_booleans_stay_as_written():
    params = changed("data.classes=[007, 1.0, no, true, 2020-01-01]", "data.label=1")
    assert params.data.classes == ("007", "1.0", "no", "true", "2020-01-01")
    assert params.data.label == "1"
    params = changed("costs={True: {FALSE: 5}, 01: {no: 2}}", "smoke=False")
    assert params.costs == {"True": {"FALSE": 5}, "01": {"no": 2}} and params.smoke is False
    assert changed("costs={1: {0: 5}}", "costs.1.0=7").costs == {"1": {"0": 7}}


@pytest.mark.parametrize(
    "saved", [lambda t: b"\xef\xbb\xbf" + t.encode(), lambda t: t.replace("\n", "\r\n").encode()]
)
def test_a_file_as_editors_save_it_reads_like_a_clean_one(tmp_path, saved):
    (tmp_path / "params.yaml").write_bytes(saved(DIGITS))
    assert read_params(tmp_path / "params.yaml") == parse_params(DIGITS)


@pytest.mark.parametrize("fault", ["boost:\n\trounds: 1\n", "recipe: again\n"])
def test_broken_yaml_is_reported_with_its_line(fault):
    with pytest.raises(InputError, match=r"not valid YAML at line \d+"):
        parse_params(DIGITS + fault)


def test_setting_a_key_keeps_comments_and_changes_no_other_value():
    text = params_text(DIGITS + "# mine\n", parse_settings(["boost.floor=0.05"]))
    assert "# mine" in text
    names = ("data", "split", "finetune", "train_q", "boost")
    before, after = (flatten(parse_params(item), names) for item in (DIGITS, text))
    assert after == {**before, "boost.floor": 0.05}


def test_a_section_that_an_anchor_shares_changes_in_one_place():
    text = "finetune:\n  families:\n    a: &same {kind: cnn}\ntrain_q:\n  learner: *same\n"
    params = parse_params(with_values(text, [("train_q.learner.width", 4)]))
    assert params.train_q.learner.width == 4 != params.finetune.families["a"].width


@pytest.mark.parametrize("recipe", all_recipes(), ids=lambda recipe: recipe.name)
def test_each_recipe_is_valid_and_opens_with_its_command_and_cost(recipe):
    assert parse_params(params_text(recipe.text)) == parse_params(recipe.text)
    assert set(sections("report")) <= set(parse_yaml(params_text(recipe.text)))  # or DVC refuses it
    assert parse_params(recipe.text).recipe == recipe.name
    assert parse_params(params_text(recipe.text, [("smoke", True)])).smoke
    assert recipe.about("Command").startswith("adame init")
    assert recipe.about("Cost")


def as_dvc_takes_it(text):
    """Read a params file as DVC does to fill in dvc.yaml, and to hash a stage."""
    from dvc.parsing.context import Context
    from dvc.utils import dict_sha256
    from dvc.utils.serialize import parse_yaml

    tree = parse_yaml(text, "params.yaml")
    Context(tree)
    dict_sha256(tree)
    return tree


NAMES = ["2024-03-01", "2024-03-01T10:00:00Z", "2024-3-1 1:00:00", "2024-13-45", "=", "01", "1.0"]
NAMES += ["+1", "1e3", "1_000", "0x1F", ".5", "-0", "True", "no", "a.b", "São Paulo"]


@pytest.mark.parametrize("name", NAMES)
def test_dvc_takes_every_name_that_we_write_and_we_read_it_back(name):
    settings = [f"split.leave_out=[{name}]", f"data.label={name}"]
    settings += [f"costs={{{name}: {{1: 2, other: 3}}, 1: {{{name}: 4}}}}"]
    text = params_text(DIGITS, parse_settings(settings))
    as_dvc_takes_it(text)
    params = parse_params(text)
    assert (params.split.leave_out, params.data.label) == ((name,), name)
    assert params.costs == {name: {"1": 2, "other": 3}, "1": {name: 4}}


def test_a_word_that_joins_numbers_as_a_key_is_taken_by_dvc():
    text = params_text(DIGITS, parse_settings(["costs={1: {0: 5}}", "costs.1.unsure=2"]))
    assert as_dvc_takes_it(text)["costs"] == {1: {"0": 5, "unsure": 2}}


def test_quoting_for_dvc_changes_nothing_else():
    text = "a:   [é, &day 2024-03-01, *day]  # 2024-03-01\nweights: {0: 1, 1: 5}\n"
    assert quoted_for_dvc(text) == text.replace("&day 2024-03-01", "&day '2024-03-01'")
