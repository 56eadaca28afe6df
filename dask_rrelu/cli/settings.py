"""An estimator from `--model` and `--set`."""

import ast
from collections.abc import Sequence
from typing import Any

from dask_rrelu.core.errors import InputError
from dask_rrelu.data.table import listed
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.estimators.loading import ESTIMATORS
from dask_rrelu.kernels import Multinomial, Network, Polynomial
from dask_rrelu.losses import Huber, Quantile

_CONSTRUCTORS = {kind.__name__.lower(): kind for kind in (Multinomial, Network, Polynomial, Huber, Quantile)}
_WORDS = {"none": None, "null": None, "true": True, "false": False}


def build_estimator(kind: str, settings: Sequence[str], options: dict[str, Any]) -> KernelMachine:
    """`options` are the parameters that have flags of their own; None means that the flag was not given."""
    estimators = {name.lower(): estimator for name, estimator in ESTIMATORS.items()}
    if kind.lower() not in estimators:
        raise InputError(f"--model is {kind!r}; expected one of {listed(ESTIMATORS)}.")
    estimator = estimators[kind.lower()](verbose=True, random_state=0)
    parameters = {name: value for name, value in options.items() if value is not None}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"--set is {setting!r}; expected NAME=VALUE, such as ridge=0.1.")
        if name in parameters:
            raise InputError(f"{name} is given twice. Keep one.")
        parameters[name] = _parse(text)
    known = estimator.get_params()
    if unknown := parameters.keys() - known.keys():
        raise InputError(f"{type(estimator).__name__} has no parameter {listed(unknown)}. It has {listed(known, 30)}.")
    return estimator.set_params(**parameters)


def _parse(text: str) -> Any:
    """A Python literal, a kernel or loss with literal arguments, or else the text itself. Nothing is executed."""
    try:
        node = ast.parse(text, mode="eval").body
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id.lower() in _CONSTRUCTORS:
            keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
            return _CONSTRUCTORS[node.func.id.lower()](*map(ast.literal_eval, node.args), **keywords)
        return ast.literal_eval(node)
    except InputError:
        raise
    except (SyntaxError, TypeError, ValueError):
        return _WORDS.get(text.lower(), text)
