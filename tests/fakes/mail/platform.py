"""A Maildir and an SMTP server (RFC 5321) on loopback, for the sensor in `letters/`."""

import asyncio
import contextlib
import itertools
import mimetypes
import tempfile
from email import message_from_bytes, policy, utils
from email.message import EmailMessage
from pathlib import Path

from tests.fakes.scenario import Seen


class Thread:
    def __init__(self, platform):
        self._platform, self._root = platform, None

    async def say(self, person, text, *, mention=False, reply_to=None):
        history = f"\n\n> {reply_to.text}" if reply_to else ""
        self._platform.post(self._mail(person, text + history, reply_to and reply_to.id))

    async def send_file(self, person, name, content):
        mail = self._mail(person, "", None)
        mail.add_attachment(content, *mimetypes.guess_type(name)[0].split("/"), filename=name)
        self._platform.post(mail)

    async def seen(self):
        return [_seen(mail) for mail in self._platform.sent if mail["References"] == self._root]

    def _mail(self, person, text, reply_to):
        mail = EmailMessage()
        mail["From"], mail["Date"] = f"{person.title()} <{person}@example.org>", utils.localtime()
        mail["Message-ID"] = message_id = utils.make_msgid(domain="example.org")
        if self._root:
            mail["References"], mail["In-Reply-To"] = self._root, reply_to or self._root
        self._root = self._root or message_id
        mail.set_content(text)
        return mail


def _seen(mail):
    for part in mail.iter_attachments():
        return Seen(file_name=part.get_filename(), file=part.get_payload(decode=True))
    text = mail.get_body(["plain"]).get_content().replace("\r\n", "\n").strip()
    return Seen(text, id=mail["Message-ID"])


class Platform:
    name = "letters"
    has_buttons = False
    downloads = 0  # A file comes within its mail.

    def __init__(self, folder):
        self.sent = []
        self._folder, self._numbers = folder, itertools.count()
        for part in ("new", "cur", "tmp"):
            (folder / part).mkdir()
        self.mend()

    async def direct(self, person):
        return Thread(self)

    def post(self, mail):
        name = f"{next(self._numbers):06}"
        (self._folder / "tmp" / name).write_bytes(bytes(mail))
        (self._folder / "tmp" / name).rename(self._folder / "new" / name)

    def refuse(self, what, *, with_cause=True):
        self._refused = {"formatting": "text/html", "everything": ""}.get(what, what).encode()
        self._refusal = b"554 Something new" if with_cause else b"451 Local error in processing"

    def mend(self):
        self._refused = None

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, EOFError):
            if self._refused == b"":
                writer.write(b"421 Service not available\r\n")
                return
            writer.write(b"220 example.org\r\n")
            while (verb := (await reader.readline())[:4].upper()) not in (b"QUIT", b""):
                if verb == b"DATA":
                    writer.write(b"354 Go on\r\n")
                    writer.write(self._take(await reader.readuntil(b"\r\n.\r\n")) + b"\r\n")
                else:
                    writer.write(b"250 OK\r\n")
            writer.write(b"221 Bye\r\n")

    def _take(self, data):
        if self._refused is not None and self._refused in data:
            return self._refusal
        unstuffed = data.removesuffix(b".\r\n").replace(b"\r\n..", b"\r\n.")
        self.sent.append(message_from_bytes(unstuffed, policy=policy.default))
        return b"250 OK"


@contextlib.asynccontextmanager
async def platform():
    with tempfile.TemporaryDirectory() as folder:
        mail = Platform(Path(folder))
        server = await asyncio.start_server(mail.serve, "127.0.0.1", 0, limit=1 << 25)
        port = server.sockets[0].getsockname()[1]
        mail.env = {"LETTERS_MAILDIR": folder, "LETTERS_SMTP_PORT": str(port)}
        with contextlib.closing(server):
            yield mail
