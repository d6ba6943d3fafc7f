"""What trials train, what they may see, and which is chosen."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from adame.data.splits.splitting import SplitParams, make_partition
from adame.errors import InputError, TrainingError
from adame.evaluation import tuning
from adame.evaluation.judging import judged
from adame.evaluation.summary import held_out_figures
from adame.jobs.queue import InProcess, JobQueue
from adame.learners.tabular.linear import Linear
from adame.methods.context import prepare_context
from adame.methods.ensemble import Ensemble
from adame.methods.entries import read_entries
from adame.methods.params import BaselineParams, BoostParams, FinetuneParams, FitParams, QParams
from adame.methods.trainer import Trainer
from adame.methods.variants import variants_of
from tests.methods.contexts import DOMAINS, Log, disagreeing

SPLIT = SplitParams(folds=2)
PARAMS = FitParams(
    FinetuneParams({"linear": Linear()}),
    QParams(Linear()),
    boost=BoostParams(rounds=0),
    baselines=BaselineParams(cross_fit=True),
)
EXAMPLES = disagreeing()
PARTITION = make_partition(EXAMPLES, SPLIT, 0)


@dataclass(frozen=True)
class Recording(InProcess):
    """It keeps each list of jobs, and a learner with the penalty 13 diverges."""

    lists: list = field(default_factory=list)

    def run(self, jobs, cache, watcher):
        self.lists.append(jobs)
        if any(job.learner.penalty == 13 for job in jobs):
            raise TrainingError("its scores are not finite.")
        return super().run(jobs, cache, watcher)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def tuned(cache, methods, count, partitions=None, examples=None):
    queue = JobQueue(cache, Recording(), Log())
    partitions = partitions or [tuning.blinded(PARTITION)]
    contexts = [prepare_context(Trainer(0, EXAMPLES.inputs, p, queue), PARAMS) for p in partitions]
    queue.watcher.trained.clear()
    variants = variants_of(read_entries(methods), DOMAINS)
    return list(tuning.run_trials(contexts, variants, count, examples)), queue


@pytest.mark.parametrize("method", ["erm", "reweight", "q-ensemble", "adame"])
def test_a_trials_figure_is_the_held_out_figure_of_a_row_with_its_params(cache, method):
    trial = tuned(cache, [method], 2)[0][1]
    context = prepare_context(Trainer(0, EXAMPLES.inputs, PARTITION, JobQueue(cache)), PARAMS)
    [variant] = variants_of(read_entries([{"method": method, "params": trial.params}]), ()).values()
    varied, fit = variant.prepared(context)
    assert trial.worst == held_out_figures(judged(varied, {"": fit})[""], PARTITION).lead


def test_the_best_trial_is_chosen_and_one_that_fails_stops_no_other(cache):
    entry = {"method": "q-ensemble", "search": {"adapt_penalty": [1e6, 0.3], "penalty": [13, 20]}}
    trials, _ = tuned(cache, [entry], 9)
    assert len(trials) == 4
    assert all(bool(trial.failure) == (trial.params["penalty"] == 13) for trial in trials)
    assert tuning.best(trials).params == {"adapt_penalty": 0.3, "penalty": 20}
    with pytest.raises(TrainingError, match=r"Every trial of q-ensemble failed.*not finite"):
        tuning.best([trial for trial in trials if trial.failure])


def test_each_trial_costs_its_models_wherever_they_were_first_trained(tmp_path):
    trials, queue = tuned(tmp_path, ["erm"], 2)
    [pool] = queue.run([queue.watcher.trained[0]])
    assert trials[0].flops > 0 and trials[1].flops == pytest.approx(2 * pool.trained.flops, rel=0.5)
    shared, _ = tuned(tmp_path, ["adame", "erm"], 2)
    assert [trial for trial in shared if trial.row == "erm"] == trials
    assert all(ours.flops > erms.flops for ours, erms in zip(shared[::2], trials, strict=True))


def test_a_failed_trial_names_no_folder(cache):
    entry = {"method": "tests.evaluation.test_tuning:dividing", "search": {"by": [1, 0]}}
    [failure] = filter(None, (trial.failure for trial in tuned(cache, [entry], 2)[0]))
    assert "failed at test_tuning.py:" in failure


def dividing(context, by=1):
    return replace(Ensemble.of(context.best), alpha=np.array([[1 / by]]))


dividing.trains_afresh = True


def test_a_runner_gets_the_jobs_of_all_trials_at_once(cache):
    _, queue = tuned(cache, ["erm", "reweight"], 3)
    penalties = [{job.learner.penalty for job in jobs} for jobs in queue.runner.lists]
    assert max(map(len, penalties)) == 3


def test_more_trials_or_another_method_train_only_what_is_new(tmp_path):
    few, _ = tuned(tmp_path, ["erm"], 2)
    more, queue = tuned(tmp_path, ["erm"], 3)
    assert more[:2] == few
    assert [job.name.split(" of ")[0] for job in queue.watcher.trained] == ["trial 2"] * 2
    both, queue = tuned(tmp_path, ["reweight", "erm"], 3)
    assert [trial for trial in both if trial.row == "erm"] == more
    assert all(job.name.endswith("/reweight") for job in queue.watcher.trained)


def test_no_job_of_a_trial_learns_or_scores_a_test_row(cache):
    val = np.isin(np.arange(len(EXAMPLES)), PARTITION.eval_rows[::2])
    whole = replace(PARTITION, splits=np.where(val, "val", PARTITION.splits))
    test = np.flatnonzero(whole.splits == "test")
    domains = tuning.on_left_out_domains(whole, EXAMPLES, SPLIT, 0)
    assert [set(EXAMPLES.domains[part.eval_rows]) for part in domains] == [{0}, {1}, {2}]
    for judging in (
        ([tuning.blinded(whole)], None),
        ([tuning.on_val(whole, whole, EXAMPLES)], EXAMPLES),
        (domains, EXAMPLES),
    ):
        trials, queue = tuned(cache, ["erm", "adame"], 2, *judging)
        jobs = [job for jobs in queue.runner.lists for job in jobs]
        rows = np.concatenate([[*job.task.rows, *job.score_rows] for job in jobs])
        assert not np.isin(rows, test).any() and len(trials) == 4
        assert all(0 < trial.worst <= 1 for trial in trials)


def test_a_left_out_domain_of_dated_rows_is_judged_on_later_rows_than_were_learnt():
    times = np.random.default_rng(0).permutation(len(EXAMPLES)).astype(float)
    dated = replace(EXAMPLES, times=times)
    for part in tuning.on_left_out_domains(make_partition(dated, SPLIT, 0), dated, SPLIT, 0):
        assert times[part.train_rows].max() < times[part.eval_rows].min()


def test_tuning_by_a_split_that_the_data_lacks_is_refused():
    with pytest.raises(InputError, match=r"tune\.by is val"):
        tuning.on_val(PARTITION, PARTITION, EXAMPLES)
