"""A Docker engine's API on a Unix socket. Commands really run, under bubblewrap.

As in the real one, what a command leaves running stays until its container is removed, a client
that hangs up only closes the command's input, and a container gets what it asks for and no more.
At a cap only one process dies, and only the counters of a version 2 control group say why.
A container's commands share the network of its process 1, which runs only if it has an input, and
one that has no input sees the processes of the one that it starts beside.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import psutil

_HOST_CONFIG = {
    *("Mounts", "ReadonlyRootfs", "Tmpfs", "NetworkMode", "CapDrop", "SecurityOpt"),
    *("Binds", "Memory", "MemorySwap", "PidsLimit", "CgroupnsMode", "LogConfig"),
}


class Refusal(Exception):
    """An HTTP status and the engine's message."""


@dataclass
class Container:
    config: dict
    folder: Path
    mounts: list
    running: bool = False
    namespaces: list = field(default_factory=list)
    first: psutil.Process | None = None  # Process 1.
    started: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self):
        for name in ("tmp", "cgroup"):
            (self.folder / name).mkdir()
        self.count("memory.events", "low 0\nhigh 0\nmax 3\noom 0\noom_kill 0\noom_group_kill 0")
        self.count("pids.events", "max 0")

    def count(self, name, lines):
        (draft := self.folder / uuid.uuid4().hex).write_text(f"{lines}\n")
        draft.replace(self.folder / "cgroup" / name)

    def processes(self):
        found = []
        for init in list(self.namespaces):
            with contextlib.suppress(psutil.Error):
                found += [init, *init.children(recursive=True)]
        return found

    def kill(self):
        processes = self.processes()
        for init in filter(None, [*self.namespaces, self.first]):
            with contextlib.suppress(psutil.Error):
                init.kill()
        for process in processes:
            with contextlib.suppress(psutil.Error):
                while process.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)

    def enforce_limits(self):
        """The kernel would refuse a fork past the limit; this can only kill what was forked."""
        limits, sizes = self.config["HostConfig"], {}
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                sizes[process] = process.memory_full_info().pss
        files = 0
        with contextlib.suppress(OSError):
            files = sum(path.lstat().st_size for path in (self.folder / "tmp").iterdir())
        self.count("memory.stat", f"anon {sum(sizes.values())}\nfile {files}\nshmem {files}")
        end = psutil.Process.kill
        victims = sorted(sizes, key=lambda process: process.pid)[limits["PidsLimit"] :]
        if victims:
            self.count("pids.events", "max 1")
            end = psutil.Process.suspend  # The kernel refuses a fork, and Bash waits to try again.
        elif sizes and sum(sizes.values()) + files > limits["Memory"]:
            self.count("memory.events", "low 0\nhigh 0\nmax 9\noom 1\noom_kill 1\noom_group_kill 0")
            victims = [max(sizes, key=sizes.get)]
        for process in victims:
            with contextlib.suppress(psutil.Error):
                end(process)

    def start(self, command, stdin, *, is_first=False):
        """Start a process in the container."""
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"env": {}, "cwd": "/", "start_new_session": True, **streams}
        if stdin == subprocess.DEVNULL and (beside := next(iter(self.processes()[1:]), None)):
            argv = [*_entering(beside, "--mount", "--pid"), "/usr/bin/env", *self.variables()]
            return subprocess.Popen([*argv, *command], **options)
        read, write = os.pipe()
        argv = [*self.argv(), "--info-fd", str(write)]
        if self.first:
            argv = [*_entering(self.first, "--net"), *argv, "--share-net"]
        process = subprocess.Popen([*argv, *command], pass_fds=[write], **options)
        os.close(write)
        with os.fdopen(read) as info, contextlib.suppress(psutil.Error, ValueError):
            init = psutil.Process(json.load(info)["child-pid"])
            if is_first:
                self.first = init
            else:
                self.namespaces.append(init)
        if not self.running:
            self.kill()
        return process

    def variables(self):
        prefix = os.path.realpath(sys.base_prefix)
        return f"PATH={prefix}/bin:/usr/bin:/bin", *self.config.get("Env", [])

    def argv(self):
        host, prefix = self.config["HostConfig"], os.path.realpath(sys.base_prefix)
        argv = [shutil.which("bwrap"), "--unshare-all", "--proc", "/proc", "--dev", "/dev"]
        argv += ["--unshare-user", "--uid", "0", "--gid", "0"]  # So that all can be entered.
        argv += [] if host.get("NetworkMode") == "none" else ["--share-net"]
        argv += ["--cap-drop", "ALL"] if "ALL" in host.get("CapDrop", []) else []
        argv += ["--bind", self.folder / "tmp", "/tmp"] if "/tmp" in host.get("Tmpfs", {}) else []
        argv += ["--ro-bind", self.folder / "cgroup", "/sys/fs/cgroup"]
        etc = ("alternatives", "fonts", "ld.so.cache", "hosts", "resolv.conf", "ssl/certs")
        for path in ("/usr", "/bin", "/lib", "/lib64", prefix, *(f"/etc/{name}" for name in etc)):
            argv += ["--ro-bind-try", path, path]
        for mount in sorted(self.mounts, key=lambda mount: mount["Target"]):
            kind = "--ro-bind" if mount.get("ReadOnly") else "--bind"
            argv += [kind, mount["Source"], mount["Target"]]
        argv += ["--remount-ro", "/"] if host.get("ReadonlyRootfs") else []
        for variable in self.variables():
            argv += ["--setenv", *variable.split("=", 1)]
        return argv


def _entering(process, *namespaces):
    return [
        shutil.which("nsenter"),
        f"-t{process.pid}",
        "--user",
        "--preserve-credentials",
        *namespaces,
    ]


def _carry(process, connection, channels):
    """Join a process to a client, and return the threads that send its output."""
    sending = threading.Lock()

    def receive():
        if not process.stdin:
            return
        with contextlib.suppress(OSError), process.stdin:
            while data := connection.recv(65536):
                process.stdin.write(data)
                process.stdin.flush()

    def send(channel, pipe):
        with pipe:
            while data := pipe.read1(65536):
                with sending, contextlib.suppress(OSError):
                    if channel in channels:
                        connection.sendall(struct.pack(">BxxxL", channel, len(data)) + data)

    pipes = [(1, process.stdout), (2, process.stderr)]
    senders = [threading.Thread(target=send, args=pipe, daemon=True) for pipe in pipes]
    for thread in (*senders, threading.Thread(target=receive, daemon=True)):
        thread.start()
    return senders


class DockerEngine:
    def __init__(self):
        self.images, self.registry = {"python:3.12-slim"}, set()
        self.containers, self.created, self.execs = {}, [], {}
        self.rootless = self.selinux = False
        self.relabelled = set()
        self.neighbours = {}  # The mounts of containers that it did not start, such as the bot's.
        self._folder = tempfile.mkdtemp(prefix="engine")  # A socket's path must be short.
        self.url = f"unix://{self._folder}/docker.sock"
        self._server = socketserver.ThreadingUnixStreamServer(self.url[7:], _Handler)
        self._server.daemon_threads, self._server.engine = True, self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for container in list(self.containers.values()):
            container.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def adopt(self, name, shares, read_only=()):
        """Know a container that has the host's folders at other paths: {inside: on the host}."""
        self.neighbours[name] = [{"Type": "tmpfs", "Source": "", "Destination": "/run", "RW": True}]
        for inside, on_host in shares.items():
            mount = {"Type": "bind", "Source": str(on_host), "Destination": str(inside)}
            self.neighbours[name].append(mount | {"RW": inside not in read_only})

    def answer(self, method, path, query, body):
        match method, path.split("/"):
            case "GET", ["version"]:
                return 200, {"ApiVersion": "1.45"}
            case "GET", ["info"]:
                options = {"name=rootless": self.rootless, "name=selinux": self.selinux}
                return 200, {"SecurityOptions": [name for name, on in options.items() if on]}
            case "GET", ["images", *name, "json"]:
                return 200, {"Id": self._image("/".join(name))}
            case "POST", ["images", "create"]:
                if (image := f"{query['fromImage']}:{query['tag']}") not in self.registry:
                    raise Refusal(404, f"manifest for {image} not found")
                self.images.add(image)
                return 200, {"status": f"Downloaded newer image for {image}"}
            case "GET", ["containers", "json"]:
                wanted = {tuple(each.split("=")) for each in json.loads(query["filters"])["label"]}
                return 200, [
                    {"Id": name}
                    for name, each in self.containers.items()
                    if wanted <= each.config["Labels"].items()
                    and (each.running or query["all"] == "1")
                ]
            case "POST", ["containers", "create"]:
                return 201, {"Id": self._create(query["name"], body)}
            case "POST", ["containers", name, "start"]:
                self._container(name).running = True
                self._container(name).started.set()
                return 204, None
            case "GET", ["containers", name, "json"] if name in self.neighbours:
                return 200, {"Id": name, "Mounts": self.neighbours[name]}
            case "GET", ["containers", name, "json"]:
                return 200, {"State": {"Running": self._container(name).running}}
            case "DELETE", ["containers", name]:
                container = self._container(name)
                if container.running and query["force"].lower() != "true":
                    raise Refusal(409, "cannot remove a running container")
                container.running = False
                container.kill()
                del self.containers[name]
                return 204, None
            case "POST", ["containers", name, "exec"]:
                if not (container := self._container(name)).running:
                    raise Refusal(409, f"container {name} is not running")
                self.execs[key := uuid.uuid4().hex] = body | {"container": container, "code": None}
                return 201, {"Id": key}
            case "GET", ["exec", key, "json"]:
                code = self.execs[key]["code"]
                return 200, {"Running": code is None, "ExitCode": code}
        raise Refusal(404, "page not found")

    def attach_to_container(self, name, query, connection):
        container = self._container(name)
        if not (container.config.get("OpenStdin") and container.started.wait(60)):
            return
        stdin = subprocess.PIPE if query.get("stdin") == query.get("stream") == "1" else None
        process = container.start(container.config["Entrypoint"], stdin, is_first=True)
        channels = [n for n, stream in ((1, "stdout"), (2, "stderr")) if query.get(stream) == "1"]
        for thread in _carry(process, connection, channels):
            thread.join()
        process.wait()
        container.running = False
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    def attach(self, key, connection):
        call = self.execs[key]
        container = call["container"]
        stdin = subprocess.PIPE if call["AttachStdin"] else subprocess.DEVNULL
        process = container.start(call["Cmd"], stdin)
        senders = _carry(process, connection, (1, 2))
        while process.poll() is None:
            container.enforce_limits()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        for thread in senders:
            thread.join()
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        call["code"] = process.returncode if process.returncode >= 0 else 128 + signal.SIGKILL

    def _image(self, name):
        if name not in self.images:
            raise Refusal(404, f"No such image: {name}")
        return name

    def _container(self, name):
        if name not in self.containers:
            raise Refusal(404, f"No such container: {name}")
        return self.containers[name]

    def _bind(self, bind):
        if bind.count(":") != 2:
            raise Refusal(500, f"invalid volume specification: '{bind}'")
        source, target, modes = bind.split(":")
        if "z" in modes.split(","):
            self.relabelled.add(Path(source))
        return {"Source": source, "Target": target, "ReadOnly": "ro" in modes.split(",")}

    def _create(self, name, config):
        self._image(config["Image"])
        host = config["HostConfig"]
        if not re.fullmatch(r"[a-zA-Z0-9][\w.-]+", name) or name in self.containers:
            raise Refusal(409, f"the container name {name} is invalid or in use")
        if unknown := host.keys() - _HOST_CONFIG:
            raise Refusal(400, f"this stand-in cannot honour {unknown}")
        if 0 < host.get("Memory", 0) < 6 * 2**20:
            raise Refusal(400, "Minimum memory limit allowed is 6MB")
        mounts = [*host.get("Mounts", []), *map(self._bind, host.get("Binds", []))]
        targets = [mount["Target"] for mount in mounts]
        if len(set(targets)) < len(targets):
            raise Refusal(400, "Duplicate mount point")
        for mount in mounts:
            if not (Path(mount["Source"]).is_absolute() and Path(mount["Source"]).exists()):
                raise Refusal(400, f"bind source path does not exist: {mount['Source']}")
        self.containers[name] = Container(config, Path(tempfile.mkdtemp(dir=self._folder)), mounts)
        self.created.append(config)
        return name


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        url = urlsplit(self.path)
        path = re.sub(r"^/(v1\.\d+/)?", "", unquote(url.path))
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        query = dict(parse_qsl(url.query))
        if start := re.fullmatch(r"exec/(\w+)/start|containers/([\w.-]+)/attach", path):
            self.close_connection = True
            self.wfile.write(
                b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n"
                b"Content-Type: application/vnd.docker.multiplexed-stream\r\n\r\n"
            )
            if start[1]:
                self.server.engine.attach(start[1], self.connection)
            else:
                self.server.engine.attach_to_container(start[2], query, self.connection)
            return
        try:
            status, answer = self.server.engine.answer(self.command, path, query, body)
        except Refusal as refusal:
            status, answer = refusal.args[0], {"message": refusal.args[1]}
        content = b"" if answer is None else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if path == "images/create" and status == 200:
            self.send_header("Transfer-Encoding", "chunked")
            content = b"%x\r\n%s\r\n0\r\n\r\n" % (len(content), content)
        else:
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if content:
            self.wfile.write(content)

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass
