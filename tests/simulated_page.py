"""A page without a browser: it holds the widgets' values and calls the real listeners."""

import json
from collections import Counter
from copy import deepcopy
from itertools import count
from types import SimpleNamespace

import gradio as gr

from pgu_app.runs.history import OWNER


class SimulatedPage:
    def __init__(self, blocks, viewer=OWNER):
        self._blocks, self._clock, self._touched = blocks, count(1), Counter()
        self._request = SimpleNamespace(
            request=SimpleNamespace(state=SimpleNamespace(viewer=viewer))
        )
        self._props, self._tab = {}, "1. Model"
        self._fire(blocks, "load")

    def props(self, widget):
        first = {key: getattr(widget, key, None) for key in ("value", "choices", "info", "visible")}
        return self._props.setdefault(widget, deepcopy(first) | {"interactive": True})

    def widget(self, name):
        """By its label or its id, or a button by the start of its title."""
        every = self._blocks.blocks.values()
        named = (w for w in every if name in (getattr(w, "label", None), w.elem_id))
        buttons = gr.Button, gr.UploadButton, gr.DownloadButton
        titled = (w for w in every if isinstance(w, buttons) and self._title(w).startswith(name))
        return next(named, None) or next(titled)

    def _title(self, button):
        return (self[button] if isinstance(button, gr.Button) else button.label) or ""

    def __getitem__(self, widget):
        return self.props(self.widget(widget) if isinstance(widget, str) else widget)["value"]

    def choices(self, name):
        offered = self.props(self.widget(name))["choices"]
        return [each if isinstance(each, str) else each[1] for each in offered]

    def _sent(self, widget):
        if widget.elem_id == "touches":
            return json.dumps({"sent_at": next(self._clock), "counts": self._touched})
        return self[widget]

    def _fire(self, widget, event):
        for listener in self._blocks.fns.values():
            if listener.fn and (widget._id, event) in listener.targets:
                values = list(map(self._sent, listener.inputs))
                if listener.inputs_as_dict:
                    values = [dict(zip(listener.inputs, values, strict=True))]
                self._apply(listener.outputs, listener.fn(self._request, *values))

    def _apply(self, outputs, answer):
        if not outputs or answer == gr.skip():
            return
        if not (isinstance(answer, dict) and answer.keys() <= {*outputs}):
            answer = dict(zip(outputs, answer if outputs[1:] else [answer], strict=True))
        changed = []
        for widget, update in answer.items():
            props, old = self.props(widget), self[widget]
            is_update = isinstance(update, dict) and "__type__" in update
            props.update(update if is_update else {"value": update})
            if not widget.stateful and isinstance(widget, gr.components.Component):
                changed += [widget] if props["value"] != old else []
        for widget in changed:
            self._fire(widget, "change")

    def type(self, name, value, reported=True):
        """Without `reported`, the next click overtakes the request that this edit makes."""
        widget = self.widget(name)
        self._touched[widget.elem_id] += 1
        self.props(widget)["value"] = value
        if reported:
            self._fire(widget, "input")
            self._fire(widget, "change")
            self._fire(self.widget("edited"), "change")

    def press(self, name):
        """Returns the message, if it is refused."""
        try:
            self._fire(self.widget(name), "click")
        except gr.Error as error:
            return error.message
        return None

    def upload(self, name, files):
        self.props(widget := self.widget(name))["value"] = files
        self._fire(widget, "upload")

    def open_tab(self, name):
        self._tab = name
        self._fire(self.widget(name), "select")

    def refresh(self):
        """As the page does within a second of any news."""
        self.open_tab(self._tab)

    def panels(self):
        return [self[each] or "" for each in self._props if isinstance(each, gr.HTML)]

    def charts(self):
        return [self[each] for each in self._props if isinstance(each, gr.Plot) and self[each]]

    def fields(self):
        fields = (each for each in self._props if "pgu-field" in (each.elem_classes or ()))
        return [(self[each], self.props(each)["choices"]) for each in fields]
