"""What the fork server loads, so that no worker has to."""

from dask_rrelu.cli.importing import quick_imports

with quick_imports():
    import distributed  # noqa: F401
    import numpy as np

    import dask_rrelu.data.labelled
    import dask_rrelu.data.stores
    import dask_rrelu.estimators.training  # noqa: F401
    from dask_rrelu.core.hashing import scramble

    scramble(np.zeros(1), 0)  # numba sets itself up on its first call
