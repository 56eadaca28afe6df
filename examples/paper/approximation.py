"""Polynomials close to the ReLU, and the rows that the paper's bound then asks for."""

import numpy as np
from shared import panels, save

from dask_rrelu import theory

t, axes = np.linspace(-1, 1, 401), panels(2)
axes[0].plot(t, t.clip(min=0), "k", label="ReLU")
for epsilon in (0.1, 0.05, 0.02):
    p = theory.least_norm_relu(epsilon)
    axes[0].plot(t, p(t), label=f"epsilon {epsilon}: degree {p.degree}, B = {p.squared_norm:.3g}")
    print(theory.sample_size(epsilon))
axes[0].set(xlabel="w.x", title="Least-norm polynomials")

bounds = [theory.sample_size(epsilon) for epsilon in np.geomspace(0.015, 0.2, 12)]
worst = [theory.sample_size(b.epsilon, b.degree, theory.worst_case_norm(b.degree)) for b in bounds]
for curve, label in ((worst, "B from Lemma 23"), (bounds, "least B")):
    axes[1].semilogy([b.epsilon for b in curve], [b.n_rows for b in curve], ".-", label=label)
axes[1].set(xlabel="epsilon", ylabel="rows", title="Equation 8")
save(axes, __file__)
