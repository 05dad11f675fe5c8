"""A program that opens a listening socket in each new sandbox's network, and hands it out.

Only a process of one thread can enter a namespace, and it cannot come back, so each request gets a
fork. That takes a tenth of the time that starting a relay in each sandbox would.
"""

import ctypes
import fcntl
import os
import re
import signal
import socket
import sys

_NS_GET_USERNS = 0xB701
_IP_FREEBIND = 15
_CHILD = re.compile(rb'"child-pid": *(\d+)\D')
_LIBC = ctypes.CDLL(None, use_errno=True)


def main(requests: socket.socket, port: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while files := socket.recv_fds(requests, 1, 2)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                _answer(files[0], socket.socket(fileno=files[1]), port)
            finally:
                os._exit(0)
        for file in files:
            os.close(file)


def _answer(info: int, reply: socket.socket, port: int) -> None:
    """Read which process bubblewrap has made, and reply with the socket, or with why not."""
    said = b""
    while not (child := _CHILD.search(said)):
        if not (more := os.read(info, 4096)):
            return
        said += more
    try:
        network = os.open(f"/proc/{int(child[1])}/ns/net", os.O_RDONLY)
        _LIBC.setns(fcntl.ioctl(network, _NS_GET_USERNS), 0)  # It fails if that is ours already.
        if _LIBC.setns(network, 0):
            raise OSError(os.strerror(ctypes.get_errno()))
        listener = socket.socket()
        listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)  # Loopback may not be up yet.
        listener.bind(("127.0.0.1", port))
        listener.listen(256)
        socket.send_fds(reply, [b" "], [listener.fileno()])
    except OSError as error:
        reply.send(str(error).encode())
    while os.read(info, 4096):  # Or bubblewrap would die of a broken pipe.
        pass


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))
