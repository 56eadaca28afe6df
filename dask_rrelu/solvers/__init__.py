"""Solvers of the one box-constrained dual. They know the cluster's protocol, but no loss and no Dask."""
