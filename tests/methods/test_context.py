from dataclasses import FrozenInstanceError, replace

import pytest

from adame.methods.baselines.single import erm
from tests.methods.contexts import changed, context_of, disagreeing, trained


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return context_of(disagreeing((90, 60)), tmp_path_factory.mktemp("cache"))


def test_reading_a_context_trains_nothing_and_a_method_cannot_overwrite_it(context):
    context = changed(context)
    assert all(getattr(context, name) for name in ("pool", "q", "gate", "best", "best_learner"))
    assert not trained(context)
    with pytest.raises(FrozenInstanceError):
        context.pool = ()


def test_a_method_is_fitted_once_and_a_changed_context_fits_it_again(context):
    first = context.fit(erm)
    assert context.fit(erm) is first
    assert replace(context, gate=context.q).fit(erm) is not first
