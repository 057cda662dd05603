"""Makes Ctrl-C end a command promptly, with no traceback and no process left behind."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

EXIT_STATUS = 130
_GRACE_S = 3.0


def enforce_ctrl_c() -> None:
    """Exit `_GRACE_S` after SIGINT, even if a library or the garbage collector swallows the KeyboardInterrupt."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    sys.unraisablehook = lambda unraisable: (
        sys.__unraisablehook__(unraisable) if issubclass(unraisable.exc_type, Exception) else None
    )

    def wait_for_sigint() -> None:
        while signal.SIGINT not in reader.recv(64):
            pass
        time.sleep(_GRACE_S)
        exit_immediately()

    threading.Thread(target=wait_for_sigint, daemon=True).start()


def exit_immediately() -> NoReturn:
    """Kill all child processes and exit. A normal exit would wait for the worker threads."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(EXIT_STATUS)
