"""All that the page needs of Gradio beyond its public interface.

tests/test_gradio_internals.py fails when a release of Gradio changes any of it.
"""

import time
from collections.abc import Mapping, MutableMapping
from copy import copy
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components.plot import PlotData
from pydantic_core import to_jsonable_python

API = "/gradio_api/"
UPLOAD = f"{API}upload"
FOR_VISITORS = ("queue/", "run/predict", "heartbeat/", "startup-events", "info", "app_id")
"""Of the routes under `API`. The rest send, fetch and store files."""
_ONLY_SHOWN = (gr.HTML, gr.Plot, gr.Button)
"""No handler reads these, so the server needs no record of them for each page."""


class Page(gr.Blocks):
    """Gradio builds every output of a listener anew, changed or not, and ours have over 100."""

    async def preprocess_data(
        self, block_fn: Any, inputs: list[Any], state: Any, explicit_call: bool = False
    ) -> Any:
        """It also searches every raw input for files. No handler opens one of those."""
        if block_fn.preprocess or block_fn.inputs_as_dict or state is None:
            return await super().preprocess_data(block_fn, inputs, state, explicit_call)
        given = zip(block_fn.inputs, inputs, strict=True)
        return [state[widget._id] if widget.stateful else value for widget, value in given]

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


def plot_value(figure_json: str) -> PlotData:
    """What `gr.Plot` would make of a plotly figure. `Page` sends it as it is."""
    return PlotData(type="plotly", plot=figure_json)


def calm_queue(page: gr.Blocks) -> None:
    """Left alone, the queue wakes every millisecond, which stalls a job on the same CPU."""
    page._queue.sleep_when_free = page._queue.progress_update_sleep_when_free = 0.1


def served_folder(page: gr.Blocks) -> Path:
    """Gradio would copy a download from anywhere else into this folder, and keep it a day."""
    return Path(page.GRADIO_CACHE)


def hub_user(session: Mapping[str, Any]) -> str | None:
    """Gradio's sign-in leaves the user in a signed session."""
    info = session.get("oauth_info", {})
    name = info.get("userinfo", {}).get("preferred_username")
    return name if info.get("expires_at", 0) > time.time() else None


def forget_hub_user(session: MutableMapping[str, Any]) -> None:
    session.pop("oauth_info", None)
