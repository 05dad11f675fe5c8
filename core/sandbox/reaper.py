"""A program that runs one command on the host, and leaves none of its processes behind.

It passes on a script from its standard input. When that input closes, the service is gone.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    if sys.platform == "linux":  # Daemons then stay our descendants.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    script = bytearray()
    while not script.endswith(b"\0"):
        if not (chunk := os.read(0, 65536)):
            return
        script += chunk
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    shell = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, start_new_session=True)

    def follow_shell() -> None:
        shell.communicate(bytes(script))
        over.set()

    def follow_service() -> None:
        os.read(0, 1)
        over.set()

    for follow in (follow_shell, follow_service):
        threading.Thread(target=follow, daemon=True).start()
    while not over.wait(0.1):
        pass
    while tree := _living():
        for process in tree:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
    with contextlib.suppress(OSError):  # Where orphans are not handed to us.
        os.killpg(shell.pid, signal.SIGKILL)
    code = shell.wait()
    sys.exit(code if code >= 0 else 128 - code)


def _living() -> list[psutil.Process]:
    """List the descendants that we may kill: not those under sudo, for instance."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.send_signal(0)
            if process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


if __name__ == "__main__":
    main()
