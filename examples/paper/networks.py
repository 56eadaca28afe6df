"""Networks of sigmoids and of ReLUs under the `Network` kernel, agnostic and reliable."""

import numpy as np
from scipy.special import expit
from shared import n_rows, on_sphere, panels, save

from dask_rrelu import KernelRegressor, ReliableReLU, theory
from dask_rrelu.kernels import Network

rng = np.random.default_rng(0)
X, fresh = on_sphere(rng, 2, n_rows(2000), 4)
first, output = on_sphere(rng, 3, 4), np.array([0.5, -0.3, 0.2])  # so M = W = 1
axes, errors = panels(3), {}


def show(panel, name, model, truth):
    found = model.predict(fresh)
    errors[name] = np.mean((found - truth) ** 2) / truth.var()
    panel.scatter(truth, found, 4, linewidths=0)
    title = f"{name}, B = {model.norm_bound_:.3g}\nerror {errors[name]:.2%} of the variance"
    panel.set(xlabel="network", ylabel="prediction", title=title)
    return found


# With one hidden layer, the theory's B is small enough to use.
for panel, name, unit, epsilon in (
    (axes[0], "sigmoid", expit, 0.001),
    (axes[1], "relu", lambda t: t.clip(min=0), 0.05),
):
    bound = theory.network_norm(theory.least_norm(name, epsilon), depth=1, weight_bound=1)
    model = KernelRegressor(kernel=Network(1), norm_bound=bound, sphere="given", tol=1e-4, random_state=0)
    model.fit(X, unit(X @ first.T) @ output + rng.normal(0, 0.02, len(X)))
    show(panel, f"3 {name} units", model, unit(fresh @ first.T) @ output)

# A ReLU on the output is a second layer. The theory's B is then of no use, so take one that fits.
print(f"For two layers the theory gives B = {theory.network_norm(theory.least_norm_relu(0.05), 2, 1):.2g}.")
y, truth = ((2 * (rows @ first.T).clip(min=0) @ output).clip(0, 1) for rows in (X, fresh))
model = ReliableReLU(0.025, kernel=Network(2), norm_bound=100, tol=1e-3, random_state=0).fit(X, y)
false_positives = np.mean((show(axes[2], "2 layers, reliable", model, truth) > 0) & (truth == 0))
print(f"{model.summary()}\nFalse positives: {false_positives:.2%} of fresh rows.")
save(axes, __file__)
