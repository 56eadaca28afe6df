"""The one-core prototype of the dual solver, from a file outside this repository."""

import runpy
from functools import cache
from math import comb

_load = cache(runpy.run_path)


def fit(X, y, degree, ridge, path):
    prototype = _load(path)
    kernel = prototype["Kernel"]([comb(degree, j) for j in range(degree + 1)])
    duals = prototype["dual"](kernel, X, prototype["squared"](y, ridge), tol=1e-2)
    return lambda rows: kernel.dot(rows, X, duals)
