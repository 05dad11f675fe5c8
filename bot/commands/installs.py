"""`/market`, `/install` and `/uninstall`. What takes time is a job, which answers later."""

import time
from dataclasses import dataclass

from bot.commands.framework import Chat, first_word, folded, owner_command
from bot.market.installs import Installs
from bot.market.kinds import ARCHIVES, Kind, checked_kind, kind_named, which_kind
from bot.market.records import Records
from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.config.named_files import is_name
from core.store.database import Database

_JUST_NOW_SECONDS = 600
_LONGEST_QUERY = 200
_MOST_OFFERED = 20
# A message is in one of three places on its way to the model. One query sees it in exactly one.
_FILES_SENT = """
SELECT path.value FROM (
    SELECT json_extract(body, '$.item.files') AS files, json_extract(body, '$.item.at') AS at
    FROM voice_notes WHERE json_extract(body, '$.session_id') = ?1
    UNION ALL SELECT json_extract(body, '$.files'), at FROM inbox
    WHERE session_id = ?1 AND body IS NOT NULL AND json_extract(body, '$.kind') = 'message'
    UNION ALL SELECT * FROM (
        SELECT json_extract(body, '$.files'), at FROM journal
        WHERE session_id = ?1 AND kind = 'input' ORDER BY seq DESC LIMIT 10)
), json_each(files) AS path WHERE at > ?2 ORDER BY at DESC, path.key
"""


@dataclass(frozen=True)
class InstallCommands:
    installs: Installs
    db: Database

    @owner_command("market", Text("installs.about_market"), args="[query]")
    async def market(self, chat: Chat, words: str) -> None:
        await self.installs.begin(chat.change, chat.who, "browse", None, words[:_LONGEST_QUERY])

    @owner_command("install", Text("installs.about_install"), args="KIND SOURCE")
    async def install(self, chat: Chat, words: str) -> Post | None:
        first, source = first_word(words)
        if folded(first) in ("yes", "no"):
            return self._decide(chat, folded(source), agreed=folded(first) == "yes")
        if not (kind := kind_named(first)):
            if source:
                checked_kind(first)
            # Anything else is not repeated in a button, since it may hold a token.
            if first and not is_name(chat.secrets.mask(first)):
                raise Problem(Text("installs.bad_kind", hint=""))
            if not first:
                return which_kind(next(iter(await chat.files()), ""))
            await self.installs.begin(chat.change, chat.who, "fetch", None, first)
            return None
        source = source or next(iter(await chat.files()), "")
        if source := source or await self._file_just_sent(chat, kind):
            await self.installs.begin(chat.change, chat.who, "fetch", kind, source)
        else:
            await self.installs.begin(chat.change, chat.who, "browse", None, kind)
        return None

    @owner_command("uninstall", Text("installs.about_uninstall"), args="KIND NAME")
    async def uninstall(self, chat: Chat, words: str) -> Post | None:
        first, name = first_word(words)
        if not name:
            return await self._installed(first)
        kind, (name, *rest) = checked_kind(first), name.strip("`").rsplit(" now", 1)
        is_in_use = folded(name).replace("_", "-") == chat.who.target.sensor
        if kind is Kind.SENSOR and is_in_use and not rest:
            button = Button(Text("installs.uninstall_anyway"), f"/uninstall sensor {name} now")
            return Post(Text("sensors.own_branch", name=inline(name)), (button,))
        await self.installs.begin(chat.change, chat.who, "remove", kind, name[:_LONGEST_QUERY])
        return None

    def _decide(self, chat: Chat, job_id: str, *, agreed: bool) -> Post | None:
        questions = [each for each in self.installs.questions() if job_id in ("", each.id)]
        if not questions:
            raise Problem(Text("installs.no_question"))
        if len(questions) > 1:
            word, jobs = "yes" if agreed else "no", (each.body for each in questions)
            buttons = (Button(f"{j.kind} {j.name[:24]}", f"/install {word} {j.id}") for j in jobs)
            return Post(Text("installs.which"), tuple(buttons))
        self.installs.decide(chat.change, chat.who, questions[0], agreed=agreed)
        name = inline(questions[0].body.name)
        return None if agreed else Post(Text("installs.declined", name=name))

    async def _installed(self, word: str) -> Post:
        """Offer what is installed, for removal. `word` may be a kind, or a name."""
        records = [
            each
            for each in await Records(self.db).every()
            if not word or each.kind is kind_named(word) or folded(each.name) == folded(word)
        ]
        buttons = tuple(
            Button(f"{each.kind} {each.name[:24]}", f"/uninstall {each.kind} {each.name}")
            for each in records[:_MOST_OFFERED]
        )
        return Post(Text("installs.which" if records else "installs.none_installed"), buttons)

    async def _file_just_sent(self, chat: Chat, kind: Kind) -> str:
        """Find a file that came just before, for messengers that cannot send one with text."""
        session, since = await chat.session(), time.time() - _JUST_NOW_SECONDS
        rows = await self.db.rows(_FILES_SENT, session.id, since)
        endings = (*kind.suffixes, *ARCHIVES)
        return next((path for (path,) in rows if path.lower().endswith(endings)), "")
