"""How far a job has come, for the terminal and for `physid status`."""

import time
from typing import Any


class Progress:
    """Counts work. Subclasses show it."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}
        self._started = time.monotonic()

    def begin(self, stage: str, total: int, unit: str) -> None:
        self._started = time.monotonic()
        self.state = {
            "stage": stage,
            "done": 0,
            "total": total,
            "unit": unit,
            "rate": None,
            "seconds_left": None,
        }
        self.show()

    def advance(self, amount: int) -> None:
        done = self.state["done"] + amount
        rate = done / max(time.monotonic() - self._started, 1e-6)
        left = (self.state["total"] - done) / rate if rate else None
        self.state = self.state | {"done": done, "rate": rate, "seconds_left": left}
        self.show()

    def show(self) -> None:
        """Called whenever `state` has changed."""

    def note(self, message: str) -> None:
        """Something that the user should read."""

    def close(self) -> None:
        """The job has ended."""
