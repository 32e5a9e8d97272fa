"""Progress and time left, shown in the way that suits where we run."""

import os
import sys
import time
from contextlib import suppress
from typing import Any, Self

from tqdm import tqdm

QUIET_START = 2.0  #: work that ends sooner than this many seconds shows nothing
LOG_INTERVAL = 30.0  #: seconds between lines in a log, at first; the gaps grow to ten minutes


class Progress:
    """One line, redrawn in a terminal or a notebook, and repeated now and then in a log.

    tqdm's own notebook output would add megabytes an hour to the saved file, so a notebook gets
    a single display that is updated in place.
    """

    def __init__(self, title: str, total: float) -> None:
        self.title, self.total = title, max(total, 1e-9)
        self.started = self.drawn_at = time.monotonic()
        self.next_log = self.started + LOG_INTERVAL / 3
        self.done = 0.0
        self.head_start = 0.0  #: work that was resumed, and so says nothing about the speed
        self._moving_since: float | None = None
        self.note = ""
        self._shown = False
        self._display: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self._draw(last=True)

    def update(self, done: float, note: str = "") -> None:
        self.done, self.note, now = min(done, self.total), note, time.monotonic()
        # The time to start up says nothing about the speed, so it is not counted.
        if self._moving_since is None and done > 0:
            self._moving_since, self.head_start = now, self.done
        if now - self.drawn_at >= (1.0 if self._shown else QUIET_START):
            self.drawn_at, self._shown = now, True
            self._draw(last=False)

    def _draw(self, last: bool) -> None:
        now = time.monotonic()
        timed = now - (self._moving_since or now)
        line = tqdm.format_meter(
            self.done,
            self.total,
            now - self.started,
            rate=max(0.0, self.done - self.head_start) / timed if timed > 1 else 0.0,
            ascii=True,
            prefix=self.title,
            postfix=self.note,
            bar_format="{desc} {percentage:3.0f}% |{bar:16}| {elapsed}, {remaining} left{postfix}",
        )
        if in_notebook():
            from IPython.display import display

            options: dict[str, Any] = {"raw": True, "metadata": {"progress": True}}
            if self._display is None:
                self._display = display({"text/plain": line}, display_id=True, **options)
            else:
                self._display.update({"text/plain": line}, **options)
        elif sys.stderr.isatty():
            print(f"\r{line:79}", end="\n" if last else "", file=sys.stderr, flush=True)
            return
        if last or (now >= self.next_log and self.done < self.total):
            self.next_log = now + min(600.0, max(LOG_INTERVAL, (now - self.started) / 10))
            _log(line)


def tell(text: str) -> None:
    """Print beside a program's own output, or in a notebook as plain output and not in red."""
    print(text, file=sys.stdout if in_notebook() else sys.stderr, flush=True)


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def _log(line: str) -> None:
    if in_notebook():
        # A kernel diverts stderr into the notebook, but keeps the terminal that papermill runs in.
        with suppress(OSError):
            os.write(getattr(sys.stderr, "_original_stdstream_copy", 2), f"\r{line}\n".encode())
    else:
        print(line, file=sys.stderr, flush=True)
