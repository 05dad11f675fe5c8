"""The smallest messenger, shaped like e-mail: it reads a Maildir, and answers by SMTP.

It shows that the base fits a platform with no edits, buttons, reactions, streaming or groups. A
thread is a chat. It believes every From line, so it is no sensor for real mail.
"""

import asyncio
import html
import os
import smtplib
from dataclasses import dataclass, replace
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path

from sensorkit import File, Origin, run
from sensorkit.messenger import (
    Attachment,
    Health,
    Incoming,
    Pacer,
    Platform,
    Receiver,
    Refused,
    Sender,
    Unexplained,
    serve_platform,
)
from sensorkit.tasks import spawn

ADDRESS = "bot@purrcat.test"


@dataclass
class Mailbox(Receiver):
    folder: Path
    port: int
    health: Health

    def __post_init__(self):
        self._taken = set()

    async def receive(self, inbox):
        await smtp(self.port, smtplib.SMTP.noop)  # So a poll that succeeds shows the server is up.
        self.health.connection("connected")
        for path in sorted(set(self.folder.glob("new/*")) - self._taken):
            self._taken.add(path)
            spawn(self._hear(inbox, path))
        await asyncio.sleep(0.05)

    async def _hear(self, inbox, path):
        await inbox.hear(read(message_from_bytes(path.read_bytes(), policy=policy.default)))
        path.rename(self.folder / "cur" / path.name)

    async def download(self, attachment, most):
        return File(attachment.name, attachment.mime, attachment.source.get_payload(decode=True))


def read(mail):
    [sender], message_id = mail["From"].addresses, str(mail["Message-ID"])
    root = mail.get("References", message_id).split()[0]
    origin = Origin(
        message_id,
        f"{sender.addr_spec} {root}",
        sender.addr_spec,
        sender_name=sender.display_name,
        sent_at=mail["Date"].datetime.timestamp(),
    )
    lines = mail.get_body(["plain"]).get_content().splitlines()
    text = "\n".join(line for line in lines if not line.startswith(">")).strip()
    files = [
        Attachment("part", part.get_filename(), str(n), mime=part.get_content_type(), source=part)
        for n, part in enumerate(mail.iter_attachments())
    ]
    return Incoming(origin, text, files, mail["In-Reply-To"] and str(mail["In-Reply-To"]))


@dataclass
class Mailer(Sender):
    """A message's content says only whether it has an HTML part."""

    port: int

    def render(self, delivery):
        return [not delivery.file]

    async def send(self, message):
        mail, text, file = EmailMessage(), message.delivery.text, message.delivery.file
        mail["To"], root = message.target.chat_id.split()
        mail["From"], mail["References"] = ADDRESS, root
        mail["In-Reply-To"] = message.target.reply_to or root
        mail["Message-ID"] = message_id = f"<{message.key}@purrcat.test>"
        mail.set_content(text, cte="quoted-printable")
        if message.content:
            mail.add_alternative(f"<pre>{html.escape(text)}</pre>", subtype="html")
        if file:
            mail.add_attachment(file.content, *file.mime.split("/"), filename=file.name)
        await smtp(self.port, lambda server: server.send_message(mail))
        return message_id

    def plainer(self, message, refusal):
        return [replace(message, content=False)] if message.content else []


async def smtp(port, command):
    def converse():
        with smtplib.SMTP("127.0.0.1", port, "localhost", timeout=10) as server:
            command(server)

    try:
        await asyncio.to_thread(converse)
    except OSError as error:
        code = getattr(error, "smtp_code", 0)
        raise (Refused(code, str(error)) if code >= 500 else Unexplained(str(error))) from None


async def main(gateway):
    health = Health(gateway, Path(__file__).parent)
    given = {name: os.environ.get(name) for name in ("LETTERS_MAILDIR", "LETTERS_SMTP_PORT")}
    if missing := [name for name, value in given.items() if not value]:
        await health.ask_for(missing)
        return
    folder, port = Path(given["LETTERS_MAILDIR"]), int(given["LETTERS_SMTP_PORT"])
    platform = Platform(Mailbox(folder, port, health), Mailer(port), Pacer([]))
    await serve_platform(gateway, health, platform)


if __name__ == "__main__":
    run("letters", main)
