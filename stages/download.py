"""`adame download`: the data, as one table of examples with a content hash."""

from pathlib import PurePath

from adame.data.inspection import inspect
from adame.data.sources.registry import load_source
from adame.data.store import save_examples
from adame.experiment.params.preflight import check_kind
from adame.experiment.project.freshness import data_files
from adame.provenance.storage import write_json

from .running.progress import Bars
from .running.stage import Stage, stage_command
from .running.terminal import note, warn

_MOST_NOTES = 10


@stage_command
def download(stage: Stage) -> None:
    """Read or fetch the data, check it, and store it as one table of examples."""
    project, params, data = stage.project, stage.params, stage.params.data
    with Bars() as bars:
        examples = load_source(data, project.home, params.smoke, bars.show, project.file_hashes)
    check_kind(params, examples.inputs)
    save_examples(examples, stage.folder)
    found = inspect(examples)
    # MLflow does not get this file, since its notes quote cells and the names of images.
    write_json(stage.folder / "inspection.json", found.as_json())

    sizes = {
        "examples": len(examples),
        "classes": len(examples.class_names),
        "domains": len(examples.domain_names),
    }
    own_name = PurePath(data.path).name if data.path else None
    name = data.dataset or own_name or data.source
    stage.record.data_hash, stage.record.data_files = examples.digest, data_files(project, params)
    stage.record.dataset = {"name": name, "source": data.path or data.source, **sizes}
    stage.run.log(sizes)

    note(f"{name}: " + ", ".join(f"{size:,} {what}" for what, size in sizes.items() if size))
    for skipped in found.skipped[:_MOST_NOTES]:
        note(f"Note: {skipped.what}: {skipped.why}")
    for warning in found.warnings[:_MOST_NOTES]:
        warn(warning)
    if max(len(found.skipped), len(found.warnings)) > _MOST_NOTES:
        note("The rest are in outputs/download/inspection.json")
