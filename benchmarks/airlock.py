"""Runs a program in a network namespace that has nothing but loopback. Linux only.

A socket belongs to the namespace in which it was made, whoever holds it later. So this file runs
inside first, hands a few unused sockets out, and becomes the program when it is told to.
"""

import fcntl
import os
import socket
import struct
import sys

SOCKETS = 3
_SET_FLAGS, _UP = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP


def enclosed(door: socket.socket, *command: str) -> list[str]:
    """The command line. `door` must be inherited: the sockets come out through it."""
    as_root = ["--map-root-user"] if os.geteuid() else []
    inside = [sys.executable, "-I", __file__, str(door.fileno()), *command]
    return ["unshare", "--net", *as_root, *inside]


def _enter(door: socket.socket, command: list[str]) -> None:
    sockets = [socket.socket() for _ in range(SOCKETS)]
    fcntl.ioctl(sockets[0], _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    with door:
        socket.send_fds(door, [b"!"], [each.fileno() for each in sockets])
        told = door.recv(1)
    if told:
        os.execv(command[0], command)


if __name__ == "__main__":
    _enter(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
