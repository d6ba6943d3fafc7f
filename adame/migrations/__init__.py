"""Stored formats, and the steps from each version to the next.

This package is the only code that knows an old format. A step is a pure function from the content
of a file in one version to its content in the next. Steps are applied as a file is read, and the
file itself is never rewritten, so its hash stays true. We write only the newest version.

To change a format, append a step to its entry in `STEPS`, and keep a file of the old version as a
test fixture. Files that lie beside a versioned one, such as weights, share its version.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from adame.migrations.evaluations import evaluation_to_2
from adame.migrations.manifests import manifest_to_4
from adame.migrations.members import ensembles_to_4, members_to_3, members_to_4
from adame.migrations.partitions import partition_to_3
from adame.migrations.schemas import examples_to_3, schema_to_3

Content: TypeAlias = dict[str, Any]
Step: TypeAlias = Callable[[Content], Content]


def unchanged(content: Content) -> Content:
    """The step to a version that only allows more, so that every older file is valid in it."""
    return content


def _encoder_with_usual_settings(content: Content) -> Content:
    """A head of version 1 was fitted on features that ignored some of the publisher's settings."""
    return content | {"encoder": content["encoder"] | {"as_published": False}}


STEPS: dict[str, tuple[Step, ...]] = {
    "schema": (unchanged, schema_to_3),
    "examples.json": (unchanged, examples_to_3),
    "inputs.json": (unchanged,),
    "partition.json": (unchanged, partition_to_3),
    "members.json": (unchanged, members_to_3, members_to_4),
    "ensembles.json": (unchanged, unchanged, ensembles_to_4),
    "predictions.npz": (unchanged, unchanged),
    "evaluation.json": (evaluation_to_2,),
    "manifest.json": (unchanged, unchanged, manifest_to_4),
    "columns.json": (unchanged,),
    "encoder.json": (_encoder_with_usual_settings,),
    "estimator.json": (unchanged,),
    "network.json": (unchanged,),
}
"""By file name. The first step goes from version 1 to 2. A file that is not listed is at 1."""


def newest_version(name: str) -> int:
    return len(STEPS.get(name, ())) + 1


def upgrade(name: str, content: Content, version: int) -> Content:
    """The content of the file `name`, which was stored in `version`, in the newest version."""
    for step in STEPS.get(name, ())[version - 1 :]:
        content = step(content)
    return content
