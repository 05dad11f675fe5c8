"""`/confirm`: asks which late command is meant. Where that is clear, the intake carries it out."""

from dataclasses import dataclass

from bot.commands.framework import Chat, command
from bot.commands.late import read_answer, waiting
from core.base.chat import Button, Post
from core.base.texts import Problem, Text
from core.requests.requests import Requests

_LONGEST_LINE = 1000  # Its own question has shown it whole.


@dataclass(frozen=True)
class ConfirmCommand:
    requests: Requests

    @command("confirm", Text("gateway.about_confirm"), args="ID [no]")
    async def confirm(self, chat: Chat, words: str) -> Post:
        choices = waiting(self.requests, chat.who)
        wanted, stands = read_answer(words)
        if wanted or not choices:
            raise Problem(Text("gateway.nothing_to_confirm"))
        lines = [f"- `{each.id}` {each.body.shown[:_LONGEST_LINE]}" for each in choices]
        ending, question = (
            ("", "gateway.which_stands") if stands else (" no", "gateway.which_to_drop")
        )
        buttons = tuple(Button(each.id, f"/confirm {each.id}{ending}") for each in choices)
        return Post(Text(question, lines=lines), buttons)
