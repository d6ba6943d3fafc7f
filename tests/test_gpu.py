"""What only a GPU can show. tests/learners/neural/test_checkpoint.py resumes on one too."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from adame.errors import TrainingError
from adame.jobs.queue import JobQueue
from adame.jobs.runners import open_runner
from adame.learners.base import GateLoss, Workspace, WorstDomain
from adame.learners.neural.device import explain_memory
from adame.learners.neural.networks import Augment, Timm, Training
from adame.learners.neural.training.augment import mix, vary
from tests.jobs.made_jobs import image_job
from tests.learners.network_tasks import bars, scores, small_cnn

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

GPU = Workspace(device="cuda")


def test_augmentation_on_a_gpu_is_that_of_the_cpu():
    augment = Augment(1.0, 0.2, 0.2, 0.2, True, True, True, 0.1, 0.1, 10, 0.5)
    images = torch.rand(8, 3, 16, 16, generator=torch.Generator().manual_seed(0))

    def changed(device):
        random = np.random.default_rng(0)
        varied = vary(images.to(device, copy=True), augment, random)
        return mix(varied, np.zeros(8, int), augment, random)[0].cpu()

    torch.testing.assert_close(changed("cuda"), changed("cpu"), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["group-dro", "gate"])
def test_each_objective_is_learnt_on_a_gpu(kind):
    task = bars()
    labels = task.objective.labels
    objective = WorstDomain(labels, np.arange(48) // 24, 0.01)
    if kind == "gate":
        experts = np.tile(4 * np.eye(2), (48, 1, 1))
        objective = GateLoss(4 * np.eye(2)[labels], experts, labels, 0.5, 1.0)
    fit = small_cnn(steps=60).fit(replace(task, objective=objective), GPU)
    assert (scores(fit.model, task, GPU).argmax(1) == labels).mean() > 0.9


def test_a_timm_model_from_a_gpu_scores_alike_on_the_cpu():
    task = bars()
    training = Training(head_steps=2, steps=4, batch_size=16, micro_batch_size=8)
    fit = Timm(model="resnet18", pretrained=False, size=32, train=training).fit(task, GPU)
    assert fit.notes["device"].startswith("cuda")
    np.testing.assert_allclose(scores(fit.model, task, GPU), scores(fit.model, task), atol=1e-3)


def test_a_full_gpu_gives_the_advice():
    with pytest.raises(TrainingError, match="Buy more"), explain_memory("Buy more."):
        torch.empty(1 << 42, device="cuda")


def test_jobs_go_to_the_gpus_with_no_setting(tmp_path, monkeypatch):
    monkeypatch.delenv("ADAME_CLUSTER", raising=False)
    jobs = [image_job(f"seed {seed}", seed) for seed in range(torch.cuda.device_count() + 1)]
    with open_runner() as runner:
        results = JobQueue(tmp_path, runner).run(jobs)
    assert all(result.trained.notes["device"].startswith("cuda") for result in results)
    assert (tmp_path / "tickets").exists() == (torch.cuda.device_count() > 1)
