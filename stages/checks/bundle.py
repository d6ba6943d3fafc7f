"""`adame bundle`: one file from which a reviewer can check every result."""

from pathlib import Path
from typing import Annotated

import typer

from adame.errors import AdameError
from adame.experiment.audit.bundled import read_manifest
from adame.experiment.audit.links import BrokenLinkError
from adame.experiment.bundle.writing import bundled
from adame.experiment.project.layout import Project
from adame.provenance.hashing import digest

from ..running.terminal import err, say, warn
from .verify import verified_rows


def bundle(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE.zip", help="A new file, or an earlier bundle to replace."),
    ],
    with_data: Annotated[
        bool, typer.Option("--with-data", help="Include the data, so that it can be trained again.")
    ] = False,
) -> None:
    """Pack a project or a study for a reviewer, with one command that verifies it elsewhere.

    It holds the params, results, labels, predictions, source code and package versions.

    Example: adame bundle paper.zip
    """
    file = file.expanduser()
    try:
        with err().status("Bundling"), bundled(Project.here(), file, with_data, warn) as unpacked:
            rows = verified_rows(unpacked, None, False, lambda _: None)
            vouched = digest(read_manifest(unpacked.root))
    except BrokenLinkError as broken:
        problem = f"{broken.problem} So nothing was bundled. `adame verify` names the fix."
        raise AdameError(problem) from None
    size, data = file.stat().st_size / 1e6, "with the data" if with_data else "without the inputs"
    say(f"Wrote {file}: {len(rows)} verified rows, {data}, in {size:,.1f} MB.")
    say(f"Its hash is {vouched}. Publish that beside it, since its check prints the same.")
    say("To check it, unpack it and run: python verify.py")
