"""`/heartbeat`: switches the heartbeat, starts a round, and edits its goals and rules."""

from dataclasses import dataclass

from bot.automation.heartbeat.heartbeat import Heartbeat
from bot.commands.automation.alarms import if_no_clock
from bot.commands.framework import Chat, WrongWords, first_word, folded, owner_command
from bot.delivery.notices import Notices
from bot.sensor_host.supervisor import Supervisor
from core.base.chat import Button, Post, fenced
from core.base.texts import Text
from core.config.files import TextFile
from core.config.home import Home

_ORDERS = dict.fromkeys(("goals", "goal", "目标"), "core/GOAL.md")
_ORDERS |= dict.fromkeys(("rules", "规则"), "core/SOLO.md")


@dataclass(frozen=True)
class HeartbeatCommand:
    heartbeat: Heartbeat
    supervisor: Supervisor
    home: Home
    notices: Notices

    @owner_command("heartbeat", Text("heartbeat.about"), args="on|off|now, or goals|rules [TEXT]")
    async def control(self, chat: Chat, words: str) -> Post:
        heart, wish = self.heartbeat, folded(words)
        first, rest = first_word(words)
        if name := _ORDERS.get(folded(first)):
            return await self._orders(chat, name, folded(first), rest)
        if wish == "now":
            await heart.beat(chat.change, chat.who.target)
            return Post(Text("heartbeat.begun"))
        if wish == "on":
            await heart.file.edit(lambda data: data.update(active=True))
        elif wish == "off":
            await heart.switch_off()
        elif wish:
            raise WrongWords
        pulse = await heart.file.current()
        now = Button(Text("heartbeat.button_now"), "/heartbeat now")
        if not heart.is_on(pulse):
            on = Button(Text("heartbeat.button_on"), "/heartbeat on")
            return Post(Text("heartbeat.off"), (on, now))
        state = Text(
            "heartbeat.on",
            minutes=round(pulse.interval / 60, 2),
            quiet="–".join(pulse.quiet_hours or ()) or Text("heartbeat.never_quiet"),
            spent=await heart.rounds.spent_today(),
            budget=pulse.daily_token_budget,
        )
        off = Button(Text("heartbeat.button_off"), "/heartbeat off")
        lines = filter(None, (state, await heart.hindrance(), *if_no_clock(self.supervisor)))
        return Post(Text.lines(lines), (off, now))

    async def _orders(self, chat: Chat, name: str, word: str, text: str) -> Post:
        bounds = chat.settings.limits.bounds
        file = TextFile(self.home, name, "", self.notices.report, lambda: bounds)
        earlier = fenced(await file.current())
        if not text:
            return Post(Text("heartbeat.orders", name=name, text=earlier, word=word))
        await file.rewrite(lambda _: f"{chat.secrets.mask(text)}\n")
        return Post(Text("heartbeat.orders_replaced", name=name, earlier=earlier))
