"""Every estimator beside its peers, on inputs that differ from the speed workloads.

To profile one cell::

    from benchmarks.sweep.cells import CELLS

    cell = CELLS["square"]
    data = cell.load()
    model = cell.fit(data)  # or with other parameters, as in cell.fit(data, engine="exact")
    data.test_error(model)
"""
