"""Problem 3. Large labels among the zeros lure least squares into false positives, but not the reliable learner."""

import numpy as np
from shared import DOTS, n_rows, on_sphere, panels, save

from dask_rrelu import KernelRegressor, ReliableReLU
from dask_rrelu.kernels import Multinomial

rng = np.random.default_rng(0)
X = on_sphere(rng, 2 * n_rows(2000), 3)
y = np.where(X[:, 0] > 0, (X[:, 0] + rng.normal(0, 0.05, len(X))).clip(0.01, 1), 0)
y[(X[:, 0] < -0.4) & (rng.random(len(X)) < 0.3)] = 1
(X, fresh), (y, truth) = np.split(X, 2), np.split(y, 2)

reliable = ReliableReLU(epsilon=0.05, random_state=0).fit(X, y)
agnostic = KernelRegressor(kernel=Multinomial(5), norm_bound=reliable.norm_bound_, sphere="given", random_state=0)
print(reliable.summary())

axes, rates = panels(2), []
cut = np.where((scores := agnostic.fit(X, y).predict(fresh)) > 0.1, scores, 0)
for panel, name, found in zip(
    axes, ("ReliableReLU", "Least squares, same cut"), (reliable.predict(fresh), cut), strict=True
):
    rates.append(np.mean((found > 0) & (truth == 0)))
    panel.scatter(fresh[:, 0], truth, **DOTS, label="labels")
    panel.scatter(fresh[:, 0], found, 4, linewidths=0, label="predictions")
    panel.set(xlabel="w.x", title=f"{name}\nfalse positives on {rates[-1]:.1%} of rows")
save(axes, __file__)
