"""A job's expected time and memory, in words."""

from dataclasses import dataclass

from pgu_app.errors import Refusal


@dataclass(frozen=True)
class Estimate:
    """Memory is in bytes, on top of the loaded model."""

    seconds: float = 0
    least: int = 0
    """Counted from tensor sizes: the job cannot run in less."""
    likely: int = 0
    """With a guess at activations and workspace."""

    def __add__(self, other: "Estimate") -> "Estimate":
        """One job after the other."""
        return Estimate(
            self.seconds + other.seconds,
            max(self.least, other.least),
            max(self.likely, other.likely),
        )

    @property
    def duration(self) -> str:
        if self.seconds < 90:
            return f"{max(1, round(self.seconds))} s"
        return (
            f"{self.seconds / 60:.0f} min"
            if self.seconds < 5400
            else f"{self.seconds / 3600:.1f} h"
        )

    def describe(self, job: str, free: int) -> str:
        memory = f"{max(self.likely / 1e9, 0.1):.1f} GB of the {free / 1e9:.1f} GB that are free"
        warning = ", so it cannot fit" if self.least > free else ", so it may not fit"
        return (
            f"{job} should take about {self.duration} and {memory}{warning * (self.likely > free)}."
        )

    def require_fit(self, job: str, free: int) -> None:
        if self.least > free:
            raise Refusal(
                f"{job} cannot fit this device: it needs at least {self.least / 1e9:.1f} GB beside "
                f"the model, and {free / 1e9:.1f} GB are free. "
                "Free some memory or use a larger device."
            )
