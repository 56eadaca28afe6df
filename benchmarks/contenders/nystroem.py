"""scikit-learn's `Nystroem` features, followed by `Ridge`."""

from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline


def fit(X, y, *, ridge, centres, degree=None, width=None):
    if degree:
        kernel = {"kernel": "poly", "degree": degree, "gamma": 0.5, "coef0": 0.5}
    else:
        kernel = {"kernel": "rbf", "gamma": 0.5 / width**2}
    features = Nystroem(**kernel, n_components=centres, random_state=0)
    return make_pipeline(features, Ridge(ridge, solver="cholesky", copy_X=False)).fit(X, y.astype(X.dtype)).predict
