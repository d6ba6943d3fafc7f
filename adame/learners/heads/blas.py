"""Keeps SciPy's BLAS threads out of the way of NumPy's."""

from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import scipy.linalg
from threadpoolctl import ThreadpoolController


def serial_scipy() -> AbstractContextManager[Any]:
    """One thread for SciPy's own BLAS, if it has one, around a loop that calls both libraries.

    Each of their wheels has a pool whose threads spin between calls. Called in turn, the pools
    take each other's cores, and a fit is slower on all cores than on one.
    """
    limit: AbstractContextManager[Any] = _scipy_pools().limit(limits=1)
    return limit


@cache
def _scipy_pools() -> Any:
    pools = ThreadpoolController()
    # Wheels put it in scipy.libs, or in scipy/.dylibs.
    home = str(Path(scipy.__file__).resolve().parent)
    own = [pool["filepath"] for pool in pools.info() if pool["filepath"].startswith(home)]
    return pools.select(filepath=own)
