"""Problem 4. On a circle every unit ReLU can be tried, so the closed form's promise can be seen."""

import numpy as np
from shared import n_rows, on_sphere, panels, save

from dask_rrelu import ReLUCorrelation

rng = np.random.default_rng(0)
X = on_sphere(rng, n_rows(5000), 2)
y = np.where(rng.random(len(X)) < 0.25 + 0.75 * (X @ [0.6, 0.8]).clip(min=0), 1.0, -1.0)
model = ReLUCorrelation(epsilon=0.1, random_state=0).fit(X, y)
print(model.summary())

angles = np.linspace(-np.pi, np.pi, 361)
circle = np.c_[np.cos(angles), np.sin(angles)]
by_direction = y @ (X @ circle.T).clip(min=0) / len(y)

axes = panels(2)
axes[0].plot(angles, by_direction, label="relu(w.x)")
axes[0].axhline(model.correlation_, color="C1", label="the fitted f")
axes[0].set(xlabel="angle of w", ylabel="correlation with y")
axes[1].plot(angles, (circle @ circle[by_direction.argmax()]).clip(min=0), label="the best ReLU")
axes[1].plot(angles, model.predict(circle), label="the fitted f")
axes[1].set(xlabel="angle of x", ylabel="value")
save(axes, __file__)
