"""`adame trace`: from a row, a run or a model back to the data."""

import json
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from adame.data.names import listing
from adame.evaluation.display import SMOKE, plus_minus, title, upper_limit
from adame.experiment.audit import origins, tracing
from adame.experiment.audit.origins import Archive
from adame.experiment.audit.rebuilding import unpack
from adame.experiment.project.layout import Project, check_kept
from adame.experiment.study import cells
from adame.experiment.tracking.store import Store

from ..running.terminal import say

_MAIN_PACKAGES = ("python", "torch", "numpy", "scikit-learn")


def trace(
    target: Annotated[
        str,
        typer.Argument(metavar="ROW", help="A table row, an MLflow run id or an exported model."),
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with every param and package version.")
    ] = False,
    into: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write a project with the params and source code that ran."
        ),
    ] = None,
) -> None:
    """Show all that a row came from, with links to its runs and the commands that rebuild it.

    Example: adame trace adame/test, or in a study: adame trace heart/adame/test
    """
    with TemporaryDirectory() as scratch:
        project = Project.here()
        if project.is_study:
            archive, origin = cells.traced(project, target, Path(scratch))
        else:
            archive = Archive(Store(project), Path(scratch))
            origin = origins.traced(archive, target)
        if into is not None:
            check_kept(into)
            unpack(archive, origin.heads, into)
            say(f"Wrote the params and the source code of {origin.name} to {into}.")
            say(f"Next: {tracing.rerun(into)}")
            return
        traced = tracing.trace(archive, origin)
    if as_json:
        typer.echo(json.dumps(traced, indent=2))
    else:
        _show(traced, archive.store.is_server)


def _show(traced: dict[str, Any], on_server: bool) -> None:
    links = [link for chain in traced["replicates"] for link in chain["links"]]
    if row := traced["row"]:
        worst = row["metrics"].get(row["measure"], row)["worst"]
        figure = f"worst-domain {title(row['measure'])} {plus_minus(worst['mean'], worst['std'])}"
        say(f"{traced['target']}: {figure}, certificate {upper_limit(row['certificate'])}", "bold")
    else:
        what = traced["method"] or links[0]["stage"]
        say(f"The {traced['kind']} {traced['target']}: {what}", "bold")
    if traced["params"].get("smoke"):
        say(f"{SMOKE}.", "yellow")
    for chain in traced["replicates"]:
        _show_chain(chain, "RMSE" if traced["params"].get("data.task") == "regression" else "error")
    say("")
    for name, fact in _facts(traced, links).items():
        say(f"{name:<9} {fact}")
    say("")
    say("To rebuild it from the stored params and source code:", "bold")
    for command in traced["rebuild"]:
        say(f"  {command}")
    if any(link["run"]["url"] for link in links) and not on_server:
        say("The links open while `adame ui` runs.", "dim")
    for line in traced["notes"]:
        say(f"Note: {line}", "yellow")


def _show_chain(chain: dict[str, Any], plain: str) -> None:
    def show_run(run: dict[str, Any]) -> None:
        say(f"  {run['url'] or 'run ' + run['id']}", "dim")

    say("")
    if chain["run"]:
        errors = ", ".join(f"{error:.4f} on {split}" for split, error in chain["errors"].items())
        say(f"Replicate {chain['replicate']}: worst-domain {plain} {errors}", "bold")
        given = {k: v for k, v in chain["method_params"].items() if k != "method"}
        if given:
            say("  " + ", ".join(f"{k.removeprefix('method.')}={v}" for k, v in given.items()))
        show_run(chain["run"])
    elif chain["replicate"] is not None:
        say(f"Replicate {chain['replicate']}", "bold")
    for link in chain["links"]:
        about = f"{link['gives']:<12} {link['stage']:<11} {link['content_hash'][:12]}"
        if link["status"] != "FINISHED":
            about = f"{link['stage']} {link['status']}. {link['tags'].get('adame.error', '')}"
        elif link["gives"] == "weights" and chain["members"]:
            about += f"  on {listing(chain['members'], 4)}"
        elif link["gives"] == "trials" and chain["trials"]:
            about += f"  {len(chain['trials'])} of this row"
        say(f"← {about}")
        show_run(link["run"])


def _facts(traced: dict[str, Any], links: list[dict[str, Any]]) -> dict[str, str]:
    def tag(key: str) -> str:
        """One value if all stages agree, or else each that occurs."""
        return " and ".join(dict.fromkeys(link["tags"].get(key, "unknown") for link in links))

    commits = dict.fromkeys(
        link["tags"].get("mlflow.source.git.commit", "no commit")[:12]
        + (" with uncommitted changes" if link["tags"].get("adame.git.dirty") == "true" else "")
        for link in links
    )
    weights = dict.fromkeys(f"{k} at {v}" for link in links for k, v in link["weights"].items())
    data, began = traced["data"], datetime.fromtimestamp(links[0]["started"] / 1000, UTC)
    sizes = ", ".join(f"{data[k]:,} {k}" for k in ("examples", "classes", "domains") if data.get(k))
    return {
        "Data": f"{traced['data_hash']}  {data.get('name', '')}: {sizes}" if data else "not read",
        "Params": traced["params_hash"],
        "Code": f"{traced['code_hash']}  adame-ml {tag('version.adame-ml')}",
        **({"Weights": ", ".join(weights)} if weights else {}),
        "Git": "; ".join(commits),
        "Machine": f"{tag('hardware.cpu')}, {tag('hardware.cores')} cores",
        "GPU": tag("hardware.gpu"),
        "Packages": ", ".join(f"{name} {tag(f'version.{name}')}" for name in _MAIN_PACKAGES),
        "Ran": f"{began:%Y-%m-%d %H:%M} UTC, by {tag('mlflow.user')}",
    }
