"""`Learner` as a scikit-learn classifier. This module alone needs scikit-learn."""

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np

from cl_core._internal.errors import InputError, whole
from cl_core.adapters.backbones import Backbone
from cl_core.learner import Learner

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise ImportError('cl_core.estimator needs: pip install "scikit-learn>=1.6"') from None


class StreamClassifier(ClassifierMixin, BaseEstimator):
    """Learns in one pass over the rows, in their order, and goes on with `partial_fit`.

    A new class may appear at any time. `learner_` is the `Learner` inside, whose labels are the
    classes' places in `arrivals_`.

    Args:
        method: A name such as `"cbrs+even"`, or a method object. The default needs no tuning.
        backbone: `"identity"` and `"mlp"` take a table of numbers. Any other is handed `X` as it
            is, so `X` may then be images or their paths.
        memory: How many past examples are kept, by a method that keeps any.
        batch_size: Rows in each step.
        random_state: Fixes the first weights and every random choice.
        settings: Further arguments of `Learner`, such as `{"lr": 0.01, "freeze": True}`.

    Example:
        >>> from cl_core.estimator import StreamClassifier
        >>> model = StreamClassifier().fit([[0, 1], [1, 0]], ["up", "right"])
        >>> model.partial_fit([[0, -1]], ["down"]).predict([[0.1, -0.9]]).tolist()
        ['down']
    """

    classes_: np.ndarray
    learner_: Learner
    arrivals_: dict[Any, int]

    def __init__(
        self,
        method: Any = "slda",
        backbone: Backbone = "identity",
        memory: int = 1000,
        batch_size: int = 10,
        random_state: Any = 0,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.backbone = backbone
        self.memory = memory
        self.batch_size = batch_size
        self.random_state = random_state
        self.settings = settings

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, and learn the examples `X` with the labels `y`."""
        return self._learn(X, y, None, is_first=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more examples `X` with labels `y`. `classes` may name labels yet to come.

        For a method that needs task boundaries, a call that brings new classes is one task.
        """
        return self._learn(X, y, classes, is_first=not hasattr(self, "learner_"))

    def _learn(self, X: Any, y: Any, classes: Any, is_first: bool) -> Self:
        """It works on a copy, so nothing changes until the learner has accepted every example."""
        fitted = copy.copy(self)
        X, y = fitted._validated(X, reset=is_first, y=y)
        check_classification_targets(y)
        known = [] if is_first else [self.classes_]
        fitted.classes_ = unique_labels(y, *known, *([] if classes is None else [classes]))
        fitted.learner_ = learner = self._new_learner() if is_first else self.learner_
        fitted.arrivals_ = arrivals = {} if is_first else dict(self.arrivals_)
        numbers = [arrivals.setdefault(label, len(arrivals)) for label in y.tolist()]
        learner.observe(X, numbers, in_order=True)
        if learner.state.current.any():
            learner.end_task()
        self.__dict__ = fitted.__dict__
        return self

    def _new_learner(self) -> Learner:
        seed, settings = self.random_state, self.settings or {}
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        if "classes" in settings:
            raise InputError("Name the classes in partial_fit, and not in settings.")
        settings = {"batch_size": whole("batch_size", self.batch_size, least=1)} | settings
        return Learner(self.method, self.backbone, self.memory, int(seed), **settings)

    def _validated(self, X: Any, reset: bool, **y: Any) -> Any:
        """`X`, and `y` if it is given. Images and their paths are left to the learner."""
        axes = getattr(X, "ndim", 0)
        if axes == 2 or (axes < 4 and self.backbone in ("identity", "mlp")):
            return validate_data(self, X, reset=reset, dtype=[np.float64, np.float32], **y)
        return (X, column_or_1d(y["y"], warn=True)) if y else X

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row for each example of `X`, with a column for each of `classes_`.

        Under `slda`, Even and OBC, a class's prior is its share of what has been learned.
        """
        check_is_fitted(self, "learner_")
        X = self._validated(X, reset=False)
        with self.learner_.guard.lock:
            own = self.learner_.outputs[0].with_priors(self.learner_.probabilities(X)).numpy()
        arrived = np.array(list(self.arrivals_), self.classes_.dtype)[self.learner_.classes]
        probabilities = np.zeros((len(own), len(self.classes_)))
        probabilities[:, np.searchsorted(self.classes_, arrived)] = own
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each example of `X`."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]
