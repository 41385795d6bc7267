"""What every benchmark prints: Markdown tables, verdicts, and where it ran."""

import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

LIBRARIES = ("ridgepath", "numpy", "scipy", "numba", "scikit-learn", "fastridge", "himalaya")


def print_header(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def cell(value, template):
    """``template`` filled with ``value``, or an empty cell if there is none."""
    return "" if value is None else template.format(value)


def seconds(result):
    """A result's time, or what it has instead."""
    return result.failure or f"{result.seconds:.3g}"


def verdict(misses):
    """Sum up a row from the names of the requirements that it missed."""
    return f"**MISS** ({', '.join(misses)})" if misses else "met"


def describe_error(error):
    """An exception, short enough for a table cell."""
    message = str(error).partition("\n")[0].replace("|", "/")
    return f"failed: {type(error).__name__}: {message[:100]}"


def describe_machine():
    """The hardware and the library versions, in two sentences."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    pools = {
        f"{pool['internal_api']} {pool['version']} on {pool['num_threads']} threads"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    software = [f"Python {platform.python_version()}"]
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            software.append(f"{library} {version(library)}")
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{processor}, {psutil.cpu_count()} logical cores, {memory:.0f} GiB, {platform.system()}.\n"
        f"{', '.join(software + sorted(pools))}."
    )
