"""Stores a home as files that can be read and compared, and makes a home of them again.

A database becomes `NAME.db.sql`. Each stand-in's address becomes a name such as `model.invalid`.
"""

import contextlib
import hashlib
import json
import re
import sqlite3
import time

DAY = 86_400
# What a service makes again by itself.
LEFT_OUT = re.compile(r"state/(lock|sandbox/|sensors/|service)|.*\.(log|db-wal|db-shm)$")


def store(root, folder, hosts, facts):
    """Write the stopped home at `root` to `folder`. `hosts` gives the address of each name."""
    for path in root.rglob("*"):
        name = path.relative_to(root).as_posix()
        if path.is_symlink() or not path.is_file() or LEFT_OUT.match(name):
            continue
        content = path.read_bytes()
        if path.suffix == ".db":
            name, content = f"{name}.sql", "".join(statements(path)).encode()
        for host, address in hosts.items():
            content = content.replace(address.encode(), f"{host}.invalid".encode())
        assert str(root).encode() not in content, name
        (folder / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "home" / name).write_bytes(content)
    (folder / "facts.json").write_text(
        json.dumps({"stopped": time.time()} | facts, indent=2) + "\n"
    )


def restore(folder, root, hosts, age=0):
    """Make the home at `root`, as if its service had stopped `age` seconds ago. Gives its facts."""
    facts = json.loads((folder / "facts.json").read_text())
    stopped = int(facts["stopped"])
    later = int(time.time()) - age - stopped

    def moved(number):
        is_time = abs(int(number[0]) - stopped) < 2 * DAY
        return b"%d" % (int(number[0]) + later) if is_time else number[0]

    for stored in filter(lambda path: path.is_file(), (folder / "home").rglob("*")):
        content, path = stored.read_bytes(), root / stored.relative_to(folder / "home")
        for host, address in hosts.items():
            content = content.replace(f"{host}.invalid".encode(), address.encode())
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".sql":
            with contextlib.closing(sqlite3.connect(path := path.with_suffix(""))) as db:
                db.executescript(re.sub(rb"(?<![\w.])\d{10}\b", moved, content).decode())
        else:
            path.write_bytes(content)
        path.chmod(0o600)
    return facts


def statements(path):
    """Yield the SQL that makes a database. Python's `iterdump` breaks a full-text index."""
    with contextlib.closing(sqlite3.connect(path)) as db:
        for pragma in ("auto_vacuum", "user_version"):
            yield f"PRAGMA {pragma} = {db.execute(f'PRAGMA {pragma}').fetchone()[0]};\n"
        yield "BEGIN;\n"
        kinds = {name: kind for _, name, kind, *_ in db.execute("PRAGMA table_list")}
        schema = "SELECT name, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY type != 'table'"
        for name, sql in db.execute(schema):
            if kinds.get(name) != "shadow":  # Its virtual table has made it.
                yield f"{sql};\n"
            if kinds.get(name) in ("table", "shadow"):
                for row in db.execute(f"SELECT * FROM {name}"):
                    yield f"REPLACE INTO {name} VALUES ({', '.join(map(literal, row))});\n"
        yield "COMMIT;\n"


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return "NULL" if value is None else repr(value)


def fingerprint(request, count=None):
    """Digest a model request up to `count` messages: all of it, and only what was said in it."""
    messages = request.body["messages"][:count]
    said = [(each["role"], each["content"] or "") for each in messages[1:]]
    parts = {"whole": [request.body["tools"], messages], "said": said}
    digests = {k: hashlib.sha256(json.dumps(v).encode()).hexdigest()[:16] for k, v in parts.items()}
    return digests | {"count": len(messages)}
