from hypothesis import example, given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name

from adame.experiment.tracking.keys import slug
from adame.experiment.tracking.training_log import member_key


@given(st.text())
@example("R&D (east), a+b's")
@example("Zu\u0308rich")
@example("दिल्ली")
@example("../..")
@example("x" * 400)
def test_mlflow_accepts_a_key_made_from_any_name(name):
    _validate_metric_name(f"held_out_error/{member_key(f'cnn/{name}')}/on/{slug(name)}")


def test_names_that_read_alike_get_different_keys():
    names = ["a b", "a_b", "a&b", "á b", "東", "西", "x" * 300, "x" * 301]
    assert len({slug(name) for name in names}) == len(names)
