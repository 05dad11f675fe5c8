"""Tells the owner and the admins that a chat's budget runs low, is spent, or misses some calls."""

from bot.delivery.routing import Replies
from core.base.chat import Button, Post, inline
from core.base.conversation import DirectChat, GroupChat, SensorEvents, main_conversation
from core.base.rights import OWNER_SPACE
from core.base.texts import Text
from core.store.budgets import WARNING_SHARE, Alert, Limit, Standing, Uncountable, chat_of
from core.store.database import Change


def tell_of_budget(replies: Replies, change: Change, alert: Alert) -> None:
    """Put an alert into the outbox. The owner's own spending is told to the owner alone."""
    limit = alert.limit
    name, command = _name(replies, limit), _command_for(limit)
    if isinstance(alert, Standing):
        how = Text("usage.raise_named", command=command) if command else limit.how_to_raise
        text = _standing(alert, name, how)
    else:
        text = _uncountable(alert, name)
    change_it = [Button(Text("usage.button_budget"), command)] if command else []
    post = Post(text, (Button(Text("usage.button_chat"), "/usage chat"), *change_it))
    if chat_of(limit.chat) == OWNER_SPACE:
        replies.tell_owner(change, post)
    else:
        replies.tell_admins(change, post)


def _name(replies: Replies, limit: Limit) -> Text | str:
    chat = main_conversation(chat_of(limit.chat))
    if isinstance(chat, SensorEvents):
        return Text("usage.events_of", sensor=inline(chat.sensor))
    is_owners = chat.space == OWNER_SPACE
    name = Text("usage.owners_chat") if is_owners else inline(replies.name_of(chat), 200)
    return name if chat.space == limit.chat else Text("usage.feeds_of", chat=name)


def _command_for(limit: Limit) -> str:
    """Give the command that sets this budget from another chat, where the alert is read."""
    match main_conversation(limit.chat):
        case GroupChat(identity=identity) | DirectChat(identity) if not limit.besides:
            return f"/chat {identity} budget"
    return ""


def _standing(standing: Standing, name: Text | str, how: Text) -> Text:
    limit = standing.limit
    figures = Text("usage.used_of", spent=limit.amount(standing.spent), budget=limit.size)
    about = {"chat": name, "figures": figures, "period": limit.period}
    if standing.share < 1:
        return Text("usage.alert_low", share=WARNING_SHARE, how=how, **about)
    if limit.chat == OWNER_SPACE:
        return Text("usage.alert_owners_spent", **about)
    return Text("usage.alert_spent", again=limit.renewal, how=how, **about)


def _uncountable(alert: Uncountable, name: Text | str) -> Text:
    cost, limit = alert.charge.cost, alert.limit
    why = Text("usage.priced_in", currency=cost.currency) if cost else Text("usage.has_no_price")
    return Text(
        "usage.alert_uncountable",
        chat=name,
        budget=limit.size,
        model=inline(alert.charge.model),
        why=why,
        currency=limit.budget.currency,
        meanwhile="" if limit.chat == OWNER_SPACE else Text("usage.held_to_tokens"),
    )
