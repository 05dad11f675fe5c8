"""Lets one service hold a home at a time, and records where it can be reached."""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterator

from core.base.texts import Problem, Text
from core.config.home import Home, write_atomically


class HomeInUse(Problem):
    pass


class HomeLock:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._lock, self._details = home.state / "lock", home.state / "service.json"

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Hold the home, or raise `HomeInUse`. The system frees it however the process ends."""
        with self._lock.open("a") as file:
            for _ in range(10):  # `address` holds it for an instant, to see whether it is free.
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.02)
            else:
                pid = self._read_details().get("pid", "?")
                raise HomeInUse(Text("service.home_in_use", home=self._home.root, pid=pid))
            yield

    @property
    def was_abandoned(self) -> bool:
        """Whether the last service did not stop cleanly. Ask after `held`, before `announce`."""
        return self._details.exists()

    def announce(self, url: str, token: str) -> None:
        """Record the address, and a token that lets a terminal in even with broken settings."""
        variables = " ".join(name for name, value in os.environ.items() if value)
        details = {"pid": os.getpid(), "url": url, "token": token, "variables": variables}
        write_atomically(self._details, json.dumps(details).encode())

    def token(self) -> str:
        return self._read_details().get("token", "")

    def headers(self) -> dict[str, str]:
        """Give the headers that let a request into the admin API at `address`."""
        return {"Authorization": f"Bearer {self.token()}"}

    def variables(self) -> set[str]:
        """List the names, never the values, of the running service's variables."""
        return set(self._read_details().get("variables", "").split()) if self.address() else set()

    def leave(self) -> None:
        self._details.unlink(missing_ok=True)

    def address(self) -> str | None:
        """Give the address of the admin API, if a service holds the home and has announced one."""
        try:
            with self._lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return self._read_details().get("url")
        except OSError:
            pass
        return None

    def _read_details(self) -> dict[str, str]:
        try:
            return dict(json.loads(self._details.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}
