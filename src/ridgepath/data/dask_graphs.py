"""What a Dask collection's task graph shows: shuffled rows, and the files that it reads.

Dask optimizes each selection of a data frame's columns apart. After a sort, merge or shuffle, ``X``
and ``y`` therefore come from different shuffles, whose row order depends on task timing and on the
partitioning that the optimizer chose. Arrays made from them keep those separate graphs, so not even
a joint ``dask.compute`` aligns them. Shuffles are recognized by the shape of the graph.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.core import get_deps
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task

from ridgepath.data.integrity import check_targets_stored, find_chunk_store

type _Edges = Mapping[Any, set[Any]]


def check_row_order(collection: Any, name: str) -> None:
    """Raise if the rows of ``collection`` come from a data frame shuffle."""
    for graph in _get_frame_graphs(collection):
        dependencies, dependents = get_deps(graph)
        if _has_exchange(dependencies) or _has_barrier(graph, dependencies, dependents):
            raise ValueError(
                f"{name} comes from a Dask data frame that has been merged, sorted or shuffled, so "
                "its rows may be in another order each time it is computed, and X would not match "
                "y. Persist the whole frame before taking columns or arrays from it "
                "(frame = frame.persist()), or write it to Parquet."
            )


def _get_source_layers(array: Any) -> dict[str, Any]:
    """The layers of an array's graph that depend on no other."""
    graph = array.dask
    return {name: layer for name, layer in graph.layers.items() if not graph.dependencies[name]}


def _get_frame_graphs(collection: Any) -> Iterator[dict[Any, Any]]:
    """An array holds the whole graph of the frame that it was made from as one source layer."""
    if isinstance(collection, da.Array):
        layers = _get_source_layers(collection).values()
        yield from (dict(layer) for layer in layers if layer.is_materialized())
    else:
        yield dict(collection.optimize().__dask_graph__())


def _get_name(key: Any) -> Any:
    """The name of an indexed task, whose key is ``(name, index, ...)``. None for other keys."""
    return key[0] if isinstance(key, tuple) and len(key) > 1 else None


def _is_partition(key: Any) -> bool:
    return isinstance(key, tuple) and len(key) == 2


def _have_one_name(keys: set[Any]) -> bool:
    names = set(map(_get_name, keys))
    return len(names) == 1 and None not in names


def _has_barrier(graph: dict[Any, Any], dependencies: _Edges, dependents: _Edges) -> bool:
    """Whether rows move outside the graph, as in the disk and peer-to-peer shuffles.

    One task waits for all partitions to be written. The new partitions depend on that task, and on
    no partition.
    """
    for key, writers in dependencies.items():
        readers = dependents[key]
        if (
            _get_name(key) is None
            and len(writers) > 1
            and _have_one_name(writers)
            and _have_one_name(readers)
            and all(_is_partition(r) and not any(map(_get_name, dependencies[r])) for r in readers)
        ):
            # A user's delayed function of all partitions is a plain task, and the only input of
            # the one partition that it becomes.
            reader, *others = readers
            if others or dependencies[reader] != {key} or type(graph[key]) is not Task:
                return True
    return False


def _has_exchange(dependencies: _Edges) -> bool:
    """Whether rows move inside the graph, as in the task shuffle and the broadcast join.

    Two new partitions then each concatenate pieces of the same two old partitions. In a reduction,
    a repartition or an overlap, they share at most one.
    """
    pair_counts: Counter[Any] = Counter()
    for key, pieces in dependencies.items():
        if _is_partition(key) and len(pieces) > 1 and _have_one_name(pieces):
            origins = defaultdict(set)
            for origin in set().union(*(dependencies.get(piece, ()) for piece in pieces)):
                if _is_partition(origin):
                    origins[origin[0]].add(origin)
            for group in origins.values():
                if len(group) > 1:
                    pair = key[0], *sorted(group, key=repr)[:2]
                    pair_counts[pair] += 1
    return max(pair_counts.values(), default=0) > 1


class _GuardedArray:
    """A Zarr or HDF5 array whose slices are checked as they are read, on the worker."""

    def __init__(self, array: Any, holds_features: bool) -> None:
        self._array, self._holds_features = array, holds_features
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, index: Any) -> Any:
        block, store = self._array[index], find_chunk_store(self._array)
        rows = index[0] if isinstance(index, tuple) and index else index
        if store and isinstance(rows, slice):
            start, stop, step = rows.indices(self.shape[0])
            store.check_file_length(slice(start, stop))
            if self._holds_features and step == 1:
                store.check_features(np.asarray(block), start)
        return block


def guard_sources(collection: Any, name: str) -> Any:
    """The same collection, which raises where a Zarr or HDF5 array that it reads lacks rows."""
    if not isinstance(collection, da.Array):
        return collection
    guarded = {}
    for layer_name, layer in _get_source_layers(collection).items():
        if layer.is_materialized() and len(layer) == 1:
            ((key, source),) = layer.items()
            if find_chunk_store(source):
                # A narrower source holds only some of the columns, which may be all zero.
                is_whole = (
                    source.ndim == collection.ndim and source.shape[1:] >= collection.shape[1:]
                )
                if is_whole and name != "X" and source.shape == collection.shape:
                    check_targets_stored(source, source, name)
                guarded[layer_name] = {key: _GuardedArray(source, is_whole and name == "X")}
    if not guarded:
        return collection
    graph = HighLevelGraph({**collection.dask.layers, **guarded}, collection.dask.dependencies)
    return da.Array(graph, collection.name, collection.chunks, meta=meta_from_array(collection))
