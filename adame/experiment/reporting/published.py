"""The figures that the AdaME paper prints. They stand beside ours, and are never among our rows."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Printed:
    mean: float
    std: float
    text: str
    """With the digits that the paper gives."""


@dataclass(frozen=True)
class PublishedRow:
    name: str
    method: str | None
    """Our method that answers to it."""
    split: str
    figures: dict[str, Printed]


@dataclass(frozen=True)
class Published:
    source: str
    unit: Literal["error", "accuracy (%)"]
    note: str
    rows: list[PublishedRow]


_TABLE2_COLUMNS = ("domain 1", "domain 2", "domain 3", "uniform", "worst")
# Our copy of the paper gives two figures in three cells of AdaBoost-2. These add up to its means.
_SENTIMENT = """
    AdaBoost-1   0.326±0.019  0.300±0.008  0.360±0.017  0.329±0.017  0.360±0.019
    AdaBoost-2   0.354±0.020  0.266±0.009  0.336±0.017  0.318±0.019  0.357±0.019
    AdaBoost-3   0.402±0.015  0.334±0.008  0.258±0.015  0.331±0.019  0.402±0.018
    AdaBoost-all 0.354±0.020  0.325±0.011  0.313±0.022  0.324±0.021  0.354±0.016
    DMSA         0.332±0.021  0.308±0.017  0.314±0.015  0.318±0.019  0.332±0.021
    MultiBoost   0.332±0.027  0.288±0.018  0.284±0.027  0.301±0.027  0.332±0.024
    AdaME        0.291±0.014  0.278±0.020  0.246±0.017  0.2662±0.012  0.296±0.012
"""
_4V9 = """
    AdaBoost-1   0.044±0.007  0.615±0.012  0.476±0.022  0.379±0.008  0.615±0.012
    AdaBoost-2   0.455±0.014  0.299±0.011  0.504±0.015  0.420±0.011  0.504±0.015
    AdaBoost-3   0.549±0.034  0.488±0.015  0.300±0.013  0.446±0.013  0.549±0.034
    AdaBoost-all 0.060±0.009  0.374±0.015  0.353±0.012  0.262±0.009  0.374±0.015
    DMSA         0.069±0.005  0.351±0.012  0.310±0.011  0.243±0.009  0.351±0.015
    MultiBoost   0.096±0.008  0.283±0.028  0.246±0.014  0.209±0.013  0.284±0.027
    AdaME        0.008±0.003  0.064±0.007  0.036±0.005  0.036±0.002  0.064±0.007
"""
_1V7 = """
    AdaBoost-1   0.005±0.002  0.613±0.007  0.519±0.012  0.379±0.004  0.613±0.007
    AdaBoost-2   0.431±0.022  0.252±0.009  0.479±0.012  0.387±0.010  0.479±0.012
    AdaBoost-3   0.680±0.031  0.490±0.014  0.244±0.012  0.474±0.013  0.680±0.031
    AdaBoost-all 0.014±0.003  0.286±0.010  0.306±0.012  0.202±0.005  0.306±0.011
    DMSA         0.012±0.003  0.288±0.017  0.286±0.015  0.195±0.013  0.288±0.017
    MultiBoost   0.026±0.004  0.261±0.013  0.257±0.015  0.181±0.005  0.261±0.011
    AdaME        0.003±0.002  0.082±0.005  0.015±0.004  0.033±0.002  0.083±0.005
"""
_FASHION = """
    AdaBoost-1   0.015±0.003  0.251±0.026  0.602±0.028  0.288±0.017  0.602±0.028
    AdaBoost-2   0.435±0.007  0.015±0.002  0.169±0.012  0.173±0.003  0.435±0.007
    AdaBoost-3   0.311±0.018  0.097±0.005  0.014±0.002  0.140±0.006  0.311±0.018
    AdaBoost-all 0.036±0.004  0.020±0.002  0.025±0.003  0.027±0.002  0.036±0.004
    DMSA         0.033±0.008  0.015±0.002  0.022±0.003  0.023±0.007  0.033±0.009
    MultiBoost   0.028±0.003  0.015±0.003  0.022±0.002  0.021±0.001  0.028±0.003
    AdaME        0.006±0.002  0.001±0.001  0.001±0.001  0.003±0.001  0.006±0.002
"""

_TABLE1_SPLITS = ("id_val", "val", "id_test", "test")
_TABLE1 = {
    "acc_avg": """
    Baseline  61.2±0.52   59.5±0.37   59.7±0.65   53.0±0.55
    AdaNet    72.67±0.43  64.47±0.35  72.84±0.61  57.64±0.46
    AdaME     73.04±0.46  65.02±0.51  72.97±0.21  58.19±0.47
    """,
    "acc_worst_region": """
    Baseline  59.2±0.69   48.9±0.62   58.3±0.92   32.3±1.25
    AdaNet    67.71±0.38  52.80±0.29  65.68±0.65  39.79±0.80
    AdaME     68.39±0.52  53.18±0.39  66.41±0.51  40.46±0.76
    """,
}

_STUMPS = "The paper's baselines use decision stumps; our dmsa uses AdaME's own experts."
_DIGITS = ("mnist", "svhn", "mnist-m")


def published_for(recipe: str) -> Published | None:
    """The block of the paper that a recipe rebuilds, by the start of its name."""
    if recipe.startswith("paper-4v9"):
        return _table2("digits, 4 against 9", _4V9, _DIGITS)
    if recipe.startswith("paper-1v7"):
        return _table2("digits, 1 against 7", _1V7, _DIGITS)
    if recipe.startswith("paper-sentiment"):
        typos = (
            "The paper names two rows AdaBoost-2, and AdaME's uniform error is not its row's mean."
        )
        return _table2("sentiment", _SENTIMENT, ("books", "dvd", "electronics"), typos)
    if recipe.startswith("paper-fashion"):
        return _table2("Fashion-MNIST", _FASHION, (), "AdaBoost-2's uniform error is a misprint.")
    return _table1() if recipe.startswith(("paper-fmow", "fmow")) else None


def _table2(task: str, block: str, domains: tuple[str, ...], typos: str = "") -> Published:
    ours: dict[str, str | None] = {f"AdaBoost-{number}": None for number in (1, 2, 3)}
    ours |= {f"AdaBoost-{k}": f"adaboost-{domain}" for k, domain in enumerate(domains, 1)}
    rows = [
        PublishedRow(
            name,
            ours.get(name, name.lower()),
            "test",
            dict(zip(_TABLE2_COLUMNS, figures, strict=True)),
        )
        for name, figures in _parse(block).items()
    ]
    data = (
        "The paper does not describe its data. Ours is a reconstruction, which takes domains 1, 2 "
        f"and 3 to be {', '.join(domains)}."
        if domains
        else "Not comparable: the paper does not name its domains, and ours are our own choice."
    )
    note = " ".join(filter(None, (data, _STUMPS, typos)))
    return Published(f"Table 2 of the AdaME paper ({task})", "error", note, rows)


def _table1() -> Published:
    blocks = {metric: _parse(block) for metric, block in _TABLE1.items()}
    rows = [
        PublishedRow(name, method, split, {key: own[name][column] for key, own in blocks.items()})
        for name, method in {"Baseline": "erm", "AdaNet": "adanet", "AdaME": "adame"}.items()
        for column, split in enumerate(_TABLE1_SPLITS)
    ]
    note = "Baseline is the WILDS paper's ERM; the published AdaNet and AdaME use NFNet-F0."
    return Published("Table 1 of the AdaME paper", "accuracy (%)", note, rows)


def _parse(block: str) -> dict[str, list[Printed]]:
    lines = (line.split() for line in block.strip().splitlines())
    return {name: [_printed(cell) for cell in cells] for name, *cells in lines}


def _printed(cell: str) -> Printed:
    mean, std = cell.split("±")
    return Printed(float(mean), float(std), f"{mean} ± {std}")
