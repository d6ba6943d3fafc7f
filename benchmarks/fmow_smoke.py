"""One replicate of `paper-fmow` with `smoke: true`, and so with the real dm_nfnet_f0, by DVC.

    python benchmarks/fmow_smoke.py [FOLDER_THAT_HOLDS_fmow_v1.1]

With no folder, it writes a small data set in FMoW's layout. It needs 10 GB of scratch disk.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from plan_accuracy import run_and_plan


def main() -> None:
    with TemporaryDirectory() as scratch:
        project, data = Path(scratch, "project"), Path(scratch, "data")
        if sys.argv[1:]:
            data = Path(sys.argv[1])
        else:
            sys.path.insert(0, str(Path(__file__).parents[1]))
            from tests.data.wilds_layouts import write_fmow

            write_fmow(data)
        settings = ["--set", "smoke=true", "--set", "replicates=[0]"]
        costs = run_and_plan(project, ["--recipe", "paper-fmow", "--data", str(data), *settings])

        stored = project.glob("outputs/*/0/models/*/network.json")
        networks = [json.loads(path.read_text())["architecture"]["model"] for path in stored]
        table = json.loads((project / "results" / "table.json").read_text())
        found = {
            "architectures": sorted(set(networks)),
            "marked_as_smoke": table["smoke"],
            "table_rows": len(table["rows"]),
            "networks_of_adame": table["rows"][-1]["networks"],
            "submission_files": len(list(project.glob("results/submission/*/fmow/*.csv"))),
        }
        print(json.dumps(found | costs, indent=2))


if __name__ == "__main__":
    main()
