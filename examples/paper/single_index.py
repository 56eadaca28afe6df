"""A parametric ReLU and a piecewise-linear transfer, each of one unknown direction among ten features."""

import numpy as np
from shared import DOTS, n_rows, on_sphere, panels, save

from dask_rrelu import ParametricReLU, PiecewiseLinearTransfer

rng, axes = np.random.default_rng(0), panels(2)
X = rng.normal(size=(n_rows(2000), 10))
t, noise = X @ on_sphere(rng, 10) + 0.3, rng.normal(0, 0.1, len(X))
leaky, ramp = np.maximum(t, 0.2 * t) + noise, (0.5 + t).clip(0, 1) + noise

prelu = ParametricReLU(random_state=0).fit(X, leaky)
transfer = PiecewiseLinearTransfer(random_state=0).fit(X, ramp)

titles = f"Slope {prelu.slope_:.3f}, planted 0.2", "Levels {:.3f} and {:.3f}, planted 0 and 1".format(*transfer.clip_)
for panel, model, y, title in zip(axes, (prelu, transfer), (leaky, ramp), titles, strict=True):
    print(model.summary())
    index = X @ model.coef_.to_numpy() + model.intercept_
    panel.scatter(index, y, **DOTS, label="labels")
    panel.plot(np.sort(index), model.predict(X)[np.argsort(index)], label=type(model).__name__)
    panel.set(xlabel="the fitted coef_.x + intercept_", title=title)
save(axes, __file__)
