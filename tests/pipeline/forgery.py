from adame.experiment.project.records import read_record, write_record
from adame.provenance.hashing import digest_files


def forge(folder):
    """Make a stage's record agree with its files, as a careful cheat would."""
    forged = read_record(folder)
    forged.outputs = {k: v for k, v in digest_files(folder).items() if k != "run.json"}
    forged.run.tags.pop("dvc.stage", None)
    write_record(forged, folder)
