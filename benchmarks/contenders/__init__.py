"""One adapter for each solver: `fit(X, y, **settings)` returns a function from rows to scores.

A setting means the same on every side. Rows are unit vectors, so both kernels have k(x, x) = 1.

    degree      the kernel ((1 + x.z) / 2)^degree
    depth       the kernel Network(depth)
    width       the kernel exp(-|x - z|^2 / (2 width^2))
    ridge       scikit-learn's alpha
    centres     how many rows the model is built on; unset, all of them
    iterations  passes over the rows

The modules are separate because the peers run in an interpreter of their own.
"""
