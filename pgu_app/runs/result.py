"""What every result.json has."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from pgu_app import __version__

if TYPE_CHECKING:
    from pgu_app.runs.folder import RunFolder

FORMAT = 1
RunStatus = Literal["running", "done", "stopped", "failed", "interrupted"]
LIBRARIES = ("torch", "diffusers", "transformers", "timm", "open_clip_torch")


def versions() -> dict[str, str]:
    return {"pgu-studio": __version__} | {name: version(name) for name in LIBRARIES}


class RunResult(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    kind: str
    """The name of its `RunType`."""
    status: RunStatus = "running"
    error: str | None = None
    model: str

    @property
    def complete(self) -> bool:
        """Whether resuming would find nothing to do."""
        return self.status == "done"

    @property
    def options_to_repeat(self) -> dict[str, Any]:
        """What its runner needs, besides the settings, to make the same run again."""
        return {}

    def with_files(self, folder: RunFolder) -> Self:
        """With what its folder holds outside result.json."""
        return self
