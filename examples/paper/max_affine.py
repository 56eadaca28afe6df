"""Convex fits that can be read: a tariff as the largest of three lines, and a sum of two maxima."""

import numpy as np
import pandas as pd
from shared import DOTS, n_rows, panels, save

from dask_rrelu import MaxAffineRegressor

rng, axes = np.random.default_rng(0), panels(2)

use = pd.DataFrame({"kWh": rng.uniform(0, 900, n_rows(2000))})
bill = np.max([30 + 0 * use.kWh, 0.15 * use.kWh, 0.4 * use.kWh - 150], axis=0) + rng.normal(0, 6, len(use))
tariff = MaxAffineRegressor(n_pieces=3, random_state=0).fit(use, bill)
print(tariff.summary())
axes[0].scatter(use.kWh, bill, **DOTS)
for slope, intercept in zip(tariff.coef_["kWh"], tariff.intercept_, strict=True):
    axes[0].plot([0, 900], [intercept, intercept + 900 * slope], label=f"{intercept:.1f} {slope:+.3f} kWh")
axes[0].set(xlabel="kWh", ylabel="bill", ylim=(0, 230), title="The largest of 3 pieces")

X = rng.uniform(-1, 1, (len(use), 2))
y = np.maximum(X[:, 0], X[:, 1]) + np.maximum(X[:, 0] + 2 * X[:, 1] - 0.5, 0) + rng.normal(0, 0.1, len(X))
summed = MaxAffineRegressor(n_pieces=2, n_terms=2, random_state=0).fit(X, y)
print(summed.summary())
grid = np.meshgrid(*[np.linspace(-1, 1, 150)] * 2)
axes[1].contour(*grid, summed.predict(np.reshape(grid, (2, -1)).T).reshape(150, 150), 14, colors="C0", linewidths=1)
axes[1].plot([-1, 1, np.nan, -1, 1], [-1, 1, np.nan, 0.75, -0.25], "k:", label="planted kinks")
axes[1].set(xlabel="x0", ylabel="x1", title="Contours of a sum of 2 maxima")
save(axes, __file__)
