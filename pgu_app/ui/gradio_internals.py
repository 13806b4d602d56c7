"""Gradio's page, made cheap to update."""

from copy import copy
from typing import Any

import gradio as gr
from pydantic_core import to_jsonable_python

_ONLY_SHOWN = (gr.HTML, gr.Plot, gr.Button)
"""No handler reads these, so the server needs no record of them for each page."""


class Page(gr.Blocks):
    """Gradio builds every output of a listener anew, changed or not, and ours have over 100."""

    async def postprocess_data(self, block_fn: Any, predictions: Any, state: Any) -> list[Any]:
        changed = {} if predictions == gr.skip() else predictions
        if not (isinstance(changed, dict) and changed.keys() <= {*block_fn.outputs}):
            return await super().postprocess_data(block_fn, predictions, state)
        sent = {w: to_jsonable_python(v) for w, v in changed.items() if isinstance(w, _ONLY_SHOWN)}
        if rest := {widget: value for widget, value in changed.items() if widget not in sent}:
            narrow = copy(block_fn)
            narrow.outputs = list(rest)
            sent |= zip(rest, await super().postprocess_data(narrow, rest, state), strict=True)
        return [sent.get(widget, gr.skip()) for widget in block_fn.outputs]
