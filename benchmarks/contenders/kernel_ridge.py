"""scikit-learn's KernelRidge, which factorises the whole kernel matrix. Float32 is its fastest setting."""

import numpy as np
from sklearn.kernel_ridge import KernelRidge


def fit(X, y, degree, ridge):
    model = KernelRidge(alpha=ridge, kernel="poly", degree=degree, gamma=0.5, coef0=0.5)
    return model.fit(X.astype(np.float32), y.astype(np.float32)).predict
