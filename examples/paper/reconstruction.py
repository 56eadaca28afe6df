"""Problem 6. A polynomial's coefficients, from labels of which a tenth are corrupted."""

import numpy as np
from shared import n_rows, on_sphere, panels, save

from dask_rrelu import KernelRegressor
from dask_rrelu.kernels import Multinomial

planted = {(0, 0): 0.1, (1, 0): -0.3, (1, 1): 0.6, (0, 3): 0.4, (2, 2): -0.8, (4, 0): 0.5}  # by exponents
rng = np.random.default_rng(0)
X = on_sphere(rng, n_rows(3000), 4)[:, :2]  # uniform in the disc: on a sphere, coefficients are not unique
y = sum(coefficient * np.prod(X**exponents, axis=1) for exponents, coefficient in planted.items())
y[::10] = 1

axes, errors = panels(1), {}
for loss, marker in (("squared", "x"), ("absolute", "o")):
    settings = {"kernel": Multinomial(4), "norm_bound": 2, "sphere": "given", "tol": 1e-4, "random_state": 0}
    found = KernelRegressor(loss=loss, **settings).fit(X, y).monomials()
    truth = [planted.get(exponents, 0) for exponents in found.index]
    errors[loss] = np.abs(found - truth).max()
    axes.plot(found.to_numpy(), marker, label=f"{loss} loss: error {errors[loss]:.1g}")
print(found.round(3).to_string())
axes.bar(range(len(truth)), truth, color="0.8", label="planted")
axes.set_xticks(range(len(truth)), [f"{i},{j}" for i, j in found.index], rotation=90)
axes.set(xlabel="exponents", ylabel="coefficient")
save(axes, __file__)
