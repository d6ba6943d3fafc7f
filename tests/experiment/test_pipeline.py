import grimp
import pytest

from adame.experiment.project.pipeline import STAGES, ancestors, code_patterns
from adame.source import TRAINING_CODE, file_hashes, source_files

# These hold types, limits and plumbing. No edit to them changes what a stage computes.
PLUMBING = {
    *(f"adame/{name}.py" for name in ("arrays", "errors", "hashing", "settings", "source")),
    "adame/storage.py",
    *(f"adame/data/{name}.py" for name in ("inputs", "limits")),
    "adame/methods/params.py",
    "adame/jobs/queue.py",
    *(
        f"adame/experiment/{name}.py"
        for name in ("tracking/keys", "project/pipeline", "project/paths", "project/records")
    ),
    "adame/experiment/tracking/training_log.py",
}
# Modules that a stage's code imports for the sake of other stages.
UNUSED = {
    "download": {
        f"adame/data/{name}.py" for name in ("splits/partition", "splits/strata", "streams")
    },
    "finetune": {"adame/core/metrics.py", "adame/methods/ensemble.py"},
    "train_q": {"adame/core/metrics.py", "adame/methods/pool.py"},
    "distill": {"adame/core/metrics.py"},
    "evaluate": {"adame/data/streams.py"},
}


@pytest.fixture(scope="module")
def imported_by():
    graph = grimp.build_graph("adame", exclude_type_checking_imports=True, cache_dir=None)
    paths = {module: module.replace(".", "/") + ".py" for module in graph.modules}

    def find(files):
        modules = [module for module, path in paths.items() if path in files]
        found = {paths[one] for module in modules for one in graph.find_upstream_modules(module)}
        return found & set(source_files())

    return find


def test_a_cached_model_depends_on_all_code_that_trains_it(imported_by):
    covered = set(file_hashes(TRAINING_CODE))
    assert imported_by(covered) - covered <= PLUMBING


@pytest.mark.parametrize("stage", list(STAGES))
def test_a_stage_reruns_when_any_code_that_it_calls_changes(stage, imported_by):
    covered = {name for one in ancestors(stage) for name in file_hashes(code_patterns(one))}
    missed = imported_by(set(file_hashes(code_patterns(stage)))) - covered
    assert missed <= PLUMBING | UNUSED.get(stage, set())


@pytest.mark.parametrize("stage", list(STAGES))
def test_each_code_pattern_matches_a_file(stage):
    assert [p for p in code_patterns(stage) if not file_hashes([p.lstrip("!")])] == []
