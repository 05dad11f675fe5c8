# /// script
# requires-python = ">=3.11"
# dependencies = []
# ///
"""A sensor that joins its stdio to a test's socket, so that the test speaks the protocol.

With RELAY_STUBBORN it is the worst kind: it outlives its service, ignores SIGTERM, and has a child
in a session of its own.
"""

import os
import signal
import socket
import subprocess
import sys
import threading

stubborn = bool(os.environ.get("RELAY_STUBBORN"))
if stubborn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)

peer = socket.create_connection(("127.0.0.1", int(os.environ["RELAY_PORT"])))
peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def inward():
    while data := os.read(0, 2**16):
        peer.sendall(data)
    peer.shutdown(socket.SHUT_WR)
    if not stubborn:
        os._exit(0)


threading.Thread(target=inward, daemon=True).start()
while data := peer.recv(2**16):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
if stubborn:
    threading.Event().wait(600)
os._exit(3)
