"""Using a fitted model. This needs no scikit-learn, whose import would take a command longer than most predictions."""

import os
from typing import Any

from dask_rrelu.core.checks import Names
from dask_rrelu.data.inputs import as_table
from dask_rrelu.data.mapping import RowFunction, map_rows
from dask_rrelu.data.table import Table
from dask_rrelu.estimators.stored_types import MODEL_TYPES
from dask_rrelu.estimators.training import Fitted
from dask_rrelu.storage.locations import Location


class Predicting:
    fitted_: Fitted

    def predict(self, X: Any) -> Any:
        """The prediction, in the label's units: NumPy for NumPy, and lazy for Dask and for chunked xarray."""
        return self._map(X, self._fitted.predictor.predict)

    def predict_raw(self, X: Any) -> Any:
        """The score before any threshold and clip, in the label's units."""
        return self._map(X, self._fitted.predictor.score)

    @property
    def _fitted(self) -> Fitted:
        return self.fitted_

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _table(self, X: Any, **columns: Any) -> Table:
        """New data, with the model's features."""
        fitted = self._fitted
        known = Names(features=fitted.feature_names, dimension=fitted.feature_dimension, kinds=fitted.feature_kinds)
        return as_table(X, known=known, **columns).matching(known.features, len(fitted.importances), self._name)

    def _map(self, X: Any, function: RowFunction) -> Any:
        table, units = self._table(X), self._fitted.label_units
        return table.restore(map_rows(table, function), {"units": units} if units else {})


class StoredModel(Predicting):
    """What a store holds, as far as `predict` and `evaluate` need it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        from dask_rrelu.storage.models import read_model  # Zarr is slow to import

        content = read_model(Location(path), MODEL_TYPES)
        self.estimator, self.parameters, self.fitted_ = content["estimator"], content["parameters"], content["fitted"]

    @property
    def _name(self) -> str:
        return self.estimator
