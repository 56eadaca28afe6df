"""Theorem 48. An AND of k bits is one ReLU, so a reliable learner learns noisy conjunctions, at a rising cost."""

from math import comb, factorial

import numpy as np
from shared import n_rows, panels, save

from dask_rrelu import ReliableReLU
from dask_rrelu.theory.gadgets import conjunction

N_BITS, EPSILON, FLIPPED = 16, 0.05, 0.1
rng, axes, errors = np.random.default_rng(0), panels(2), {}
sizes = n_rows(1600) // 2 ** np.arange(5)[::-1]

bounds = {}
for k in range(1, 5):
    bits = rng.random((sizes[-1] + 4000, N_BITS)) < 0.5
    bits[:, :k] = rng.random((len(bits), k)) < 0.5 ** (1 / k)  # the AND holds for half the rows, whatever k
    truth = conjunction(range(k), N_BITS)(bits) == 1
    # The reduction: shift the labels so that none is 0, learn under absolute loss, and round at 1/2.
    X, y = (2 * bits - 1) / N_BITS**0.5, ((truth ^ (rng.random(len(bits)) < FLIPPED)) + EPSILON) / (1 + EPSILON)
    # On these rows the AND is a polynomial of degree k, with this squared norm.
    bounds[k] = sum(comb(k, j) * N_BITS**j / factorial(j) for j in range(k + 1)) / 4**k
    model = ReliableReLU(EPSILON, degree=k, norm_bound=bounds[k], loss="absolute", random_state=0)
    errors[k] = [np.mean((model.fit(X[:m], y[:m]).predict(X[-4000:]) > 0.5) != truth[-4000:]) for m in sizes]
    print(f"k = {k}: B = {bounds[k]:.3g}, errors {np.round(errors[k], 3)} at {sizes} rows")
    axes[0].semilogx(sizes, errors[k], ".-", label=f"k = {k}")
axes[0].set(xlabel="rows", ylabel="error against the clean AND")
axes[1].bar(list(map(str, bounds)), [(k + 1) * bound for k, bound in bounds.items()])
axes[1].set(xlabel="k", ylabel="(degree + 1) B")
save(axes, __file__)
