import numpy as np

from adame.learners.base import Labels, Task, Workspace
from adame.learners.kernels.kernel import blended
from adame.learners.kernels.learners import Hog
from tests.learners.toy_tasks import as_images


def test_a_landmark_is_an_equal_blend_of_three_groups():
    groups = np.arange(40) // 4
    landmarks = blended(np.eye(10)[groups], groups, 25)
    assert landmarks.shape == (25, 10)
    np.testing.assert_allclose(np.sort(landmarks)[:, -3:], 3**-0.5, atol=1e-3)


def test_no_stored_landmark_is_a_training_image():
    rows = np.arange(30)
    images = as_images(np.random.default_rng(0).integers(256, size=(10, 16, 16, 3), dtype="u1"))
    task = Task(images, rows // 3, Labels(rows // 3 % 2), 2, seed=0, groups=rows // 3)
    features = Hog(size=16, cells=4).fit(task, Workspace()).model.featuriser
    described = features.descriptor.of(images, np.arange(10), Workspace()) - features.centre
    described /= np.linalg.norm(described, axis=1, keepdims=True)
    assert (described @ features.kernel.landmarks.T).max() < 0.9
