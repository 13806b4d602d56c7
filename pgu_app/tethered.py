"""`pgu` for a child process, which ends when its parent does, even if that is killed.

The parent holds the other end of its standard input, and writes nothing.
"""

import os
import sys
from threading import Thread

from pgu_app.cli import app


def _end_with_the_parent() -> None:
    # A thread that waits in sys.stdin holds its lock, which would abort a normal exit.
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    Thread(target=_end_with_the_parent, daemon=True).start()
    app(prog_name="pgu")
