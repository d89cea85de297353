"""Draw the progress: one live line on a terminal, or occasional lines in a file."""

import threading
import time
from collections.abc import Callable

from rich.console import Console
from rich.live import Live
from rich.text import Text

_REFRESH_INTERVAL_S = 0.5
_MAX_LINE_INTERVAL_S = 30


class ProgressDisplay:
    """Shows the text and the finished fraction from `get_status` until `stop` is called."""

    def __init__(self, console: Console, get_status: Callable[[], tuple[str, float]]) -> None:
        self._console = console
        self._get_status = get_status
        self._stop_event = threading.Event()
        draw = self._draw_live_line if console.is_interactive else self._print_lines
        self._thread = threading.Thread(target=draw, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop_event.set()
        self._thread.join()

    def _draw_live_line(self) -> None:
        with Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as live:
            self._console.show_cursor()  # a killed run could not restore it
            while not self._stop_event.wait(_REFRESH_INTERVAL_S):
                status, _ = self._get_status()
                live.update(Text(status, no_wrap=True, overflow="ellipsis"), refresh=True)

    def _print_lines(self) -> None:
        """Print the status at each tenth of the jobs, and at least every 30 seconds."""
        printed_decile, printed_s = -1, 0.0
        while not self._stop_event.wait(_REFRESH_INTERVAL_S):
            status, finished_fraction = self._get_status()
            decile, now_s = int(10 * finished_fraction), time.monotonic()
            is_due = decile > printed_decile or now_s > printed_s + _MAX_LINE_INTERVAL_S
            if is_due and finished_fraction < 1:
                printed_decile, printed_s = decile, now_s
                self._console.out(status, highlight=False)
