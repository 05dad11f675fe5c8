"""The programs that run inside a sandbox's container, around its commands."""

from pathlib import Path

from core.sandbox import syscall_filter
from core.sandbox.sandbox import PROXY_PORT, WORKSPACE, Cap

_PYTHON = ("python3", "-I", "-S", "-c")
_HERE = Path(__file__).parent

# Process 1 only lets orphans be reaped. It alone survives `kill -1`.
INIT = (*_PYTHON, "import signal as s; s.signal(s.SIGCHLD, s.SIG_IGN)\nwhile True: s.pause()")
# Behind the proxy, it is the relay too.
RELAY = (*_PYTHON, (_HERE / "network/relay.py").read_text("utf-8"), str(PROXY_PORT))
MEASURE = (*_PYTHON, (_HERE / "usage.py").read_text("utf-8"), WORKSPACE)

# Runs its arguments under our filter as well. As a profile, that would replace the engine's own.
_FILTER = f"""
import _signal, ctypes, os, struct, sys
steps = ctypes.create_string_buffer(bytes.fromhex("{syscall_filter.program().hex()}"))
program = struct.pack("HP", len(steps) // 8, ctypes.addressof(steps))
ctypes.CDLL(None).prctl(22, 2, program, 0, 0)  # PR_SET_SECCOMP, SECCOMP_MODE_FILTER
for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(ignored_by_python, _signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
"""
FILTERED = (*_PYTHON, _FILTER)

# At a cap the kernel kills one process or refuses one fork, and the rest of the command goes on.
# The engine reports the first late or never, and the second not at all, so the control group's
# counters are read, at their paths in version 2 and in version 1. Nothing here forks.
_WITHIN_CAPS = """
none() {
  local key count
  [ -r "/sys/fs/cgroup/$2" ] || return 0
  while read -r key count; do
    [[ $key != "$1" || $count == 0 ]] || return 1
  done <"/sys/fs/cgroup/$2"
}
within_caps() {
  none oom_kill memory.events && none oom_kill memory/memory.oom_control || return 10
  none max pids.events && none max pids/pids.events || return 11
}
"""
NAME_CAP = f"{_WITHIN_CAPS}within_caps".encode()
CAPS_BY_EXIT_CODE = {10: Cap.MEMORY, 11: Cap.PROCESSES}

# Standard input stays open while the service waits: its end means that the service has died.
# An idle container is not measured, so it is left no more than 32 MB of files in memory.
LAUNCH = f"""{_WITHIN_CAPS}
IFS= read -r -d '' script || exit
exec 3<&0 4>&2 2>/dev/null
{{
  while read -r -t 0.1 <&3; [ $? -gt 128 ] && within_caps; do :; done
  kill -9 -1
}} >/dev/null 4>&- &
printf '%s\\0' "$script" | "$@" 2>&4 3<&- 4>&-
code=$?
kill -9 -1
within_caps || exit 137
for counts in /sys/fs/cgroup/{{,memory/}}memory.stat; do
  [[ -r $counts && $(<"$counts") =~ [[:space:]]shmem\\ ([0-9]+) ]] || continue
  ((BASH_REMATCH[1] < 2 ** 25)) && break
  find /tmp /dev/shm -mindepth 1 -type d ! -perm -700 -exec chmod u+rwx {{}} ';'
  find /tmp /dev/shm -mindepth 1 -delete
done
exit $code
"""

DESCRIBE_PYTHON = b"""python3 -I -c '
import json, platform, sys
version = "%d.%d" % sys.version_info[:2]
print(json.dumps([sys.executable, version, platform.machine(), *platform.libc_ver()]))
'"""
