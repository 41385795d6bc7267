"""Memory budgets, and the refusal of work that cannot fit."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

MB = 2**20
BATCH_BYTES = 16 * MB  # the largest temporary array of one thread
CACHE_BYTES = MB  # a block that is written and then read at once

_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class TooLargeError(MemoryError, ValueError):
    """The request needs more memory than the machine has."""


def _find_cgroup_limit_files() -> Iterator[Path]:
    """The limit files of this process's cgroup and of its ancestors, in version 1 and 2.

    Slurm and systemd set the limit on an ancestor. A container may see its own cgroup as the root.
    """
    memberships = []
    with suppress(OSError):
        memberships = [line.split(":", 2) for line in _CGROUP_MEMBERSHIP.read_text().splitlines()]
    for _, controllers, name in memberships:
        cgroup = PurePosixPath(name.lstrip("/"))
        for directory in (cgroup, *cgroup.parents):
            if not controllers:
                yield _CGROUP_ROOT / directory / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUP_ROOT / controllers / directory / "memory.limit_in_bytes"


def _read_cgroup_limits() -> Iterator[int]:
    for file in _find_cgroup_limit_files():
        with suppress(OSError, ValueError):  # no such file, or "max"
            yield int(file.read_text())


def _read_slurm_limits() -> Iterator[int]:
    """The job's memory on this node, which Slurm may enforce by polling instead of by a cgroup."""
    for names in (["SLURM_MEM_PER_NODE"], ["SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"]):
        with suppress(KeyError, ValueError):
            yield MB * math.prod(int(os.environ[name]) for name in names)
            return


@cache
def installed() -> int:
    """Bytes of physical memory, or the lower limit of a container, cgroup or Slurm job.

    Free memory would make the choice of engine vary between runs.
    """
    limits = int(psutil.virtual_memory().total), *_read_cgroup_limits(), *_read_slurm_limits()
    return min(limit for limit in limits if limit > 0)  # Slurm's --mem=0 is the whole node


def fits(n_bytes: float) -> bool:
    return n_bytes <= 0.8 * installed()


def require(n_bytes: float, what: str, instead: str) -> None:
    if not fits(n_bytes):
        raise TooLargeError(
            f"{what} needs about {n_bytes / 2**30:,.1f} GiB of memory, and this machine has "
            f"{installed() / 2**30:,.1f} GiB for this process. {instead}"
        )
