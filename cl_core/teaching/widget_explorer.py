"""The explorer as ipywidgets, for code that sets its controls. It needs a running kernel."""

import base64
from collections.abc import Iterable

import ipywidgets as widgets
from IPython.display import display

from cl_core.report.labels import dataset_label, method_label
from cl_core.report.presenter import png
from cl_core.report.style import styled
from cl_core.study.notebooks import WIDGET
from cl_core.study.records import Result
from cl_core.teaching.explorer import first_methods, moment, recorded, usual_memory


class Explorer:
    """Controls over the study's records, and over any `more` results."""

    def __init__(self, more: Iterable[Result] = ()) -> None:
        self.results = recorded(more)
        names = [(dataset_label(name), name) for name in self.results]
        self.dataset = widgets.Dropdown(options=names, description="Dataset")
        self.memory = widgets.Dropdown(description="Memory")
        self.methods = widgets.SelectMultiple(description="Methods", rows=5)
        self.point = widgets.IntSlider(100, min=2, max=100, step=2, description="Stream (%)")
        self.picture = widgets.Image(format="png", layout={"max_width": "100%"})
        self._busy = False
        self._redraw()
        for control in (self.dataset, self.memory, self.methods, self.point):
            control.observe(self._redraw, "value")
        self.point.continuous_update = False

    def _redraw(self, change: dict | None = None) -> None:
        if self._busy or not self.results:  # changing a control's options calls us again
            return
        self._busy = True
        try:
            sizes = self.results[self.dataset.value]
            changed = change["owner"] if change else self.dataset
            if changed is self.dataset:
                self.memory.options = sorted(sizes)
                self.memory.value = usual_memory(self.dataset.value, sizes)
            methods = sizes[self.memory.value]
            if changed in (self.dataset, self.memory):
                self.methods.options = [(method_label(name), name) for name in sorted(methods)]
                self.methods.value = []
            self.methods.value = self.methods.value or first_methods(methods)
            with styled():
                figure = moment({m: methods[m] for m in self.methods.value}, self.point.value)
                self.picture.value = png(figure)
        finally:
            self._busy = False

    def _ipython_display_(self) -> None:
        """One output holds both the widgets and a picture, and a viewer shows what it can."""
        choices = widgets.VBox([self.dataset, self.memory, self.point])
        box = widgets.VBox([widgets.HBox([choices, self.methods]), self.picture])
        bundle = {WIDGET: box._repr_mimebundle_()[WIDGET], "text/plain": "The explorer"}
        bundle["image/png"] = base64.b64encode(self.picture.value).decode()
        display(bundle, raw=True)
