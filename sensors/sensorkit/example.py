# /// script
# requires-python = ">=3.11"
# dependencies = []
# ///
"""A sensor to start from: each .txt file put into its inbox folder is a message, and the replies
are added to replies.md. Declare in config.json every variable that it reads."""

import asyncio
import logging
import os
from pathlib import Path

from sensorkit import Delivery, Gateway, GatewayError, run

FOLDER = Path(os.environ["PURRCAT_STATE_DIR"])
INBOX = FOLDER / os.environ.get("INBOX", "inbox")

log = logging.getLogger(__name__)


async def deliver(delivery: Delivery) -> None:
    """Add a reply to the file. Returning acknowledges it; after an exception it comes again."""
    text = f"(file: {delivery.file.name})" if delivery.file else delivery.text
    with (FOLDER / "replies.md").open("a", encoding="utf-8") as replies:
        replies.write(f"{text}\n\n")


async def pass_on(gateway: Gateway, path: Path) -> None:
    text = await asyncio.to_thread(path.read_text, "utf-8-sig")
    if text:  # An empty file may still be being written.
        await gateway.prompt(text)
        await asyncio.to_thread(path.unlink)  # Only now is the message safe.


async def main(gateway: Gateway) -> None:
    # If yours needs a credential, ask for it here by name, and return:
    #     await gateway.notice("MY_TOKEN is empty. Get one at ...")
    gateway.on_delivery(deliver)
    INBOX.mkdir(parents=True, exist_ok=True)
    gateway.status("connected", str(INBOX))
    while True:
        for path in sorted(INBOX.glob("*.txt")):
            try:
                await pass_on(gateway, path)
            except (OSError, UnicodeError, GatewayError) as error:
                log.warning("%s: %s", path, error)
                await gateway.notice(f"{path.name} could not be passed on: {error}")
        await asyncio.sleep(1)


if __name__ == "__main__":
    run(Path(__file__).stem, main)
