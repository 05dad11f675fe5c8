"""Small graphs for tests of the doors, and ways to follow their runs in a chat."""

import re


def graph(nodes, *edges, **more):
    """`nodes` maps an id to `(type, config)`; an edge is written `"a.port > b.port"`."""
    keys = ("source", "sourceHandle", "target", "targetHandle")
    return {
        "nodes": [{"id": n, "type": kind, "config": config} for n, (kind, config) in nodes.items()],
        "edges": [dict(zip(keys, re.split(r"\.| > ", edge), strict=True)) for edge in edges],
        **more,
    }


def names(*each):
    return [{"name": name} for name in each]


def asking(**config):
    """Asks a person, and gives their reply."""
    nodes = {
        "ask": ("human_intervention", {"prompt_message": "Ship it?", "options": ["Yes"]} | config),
        "out": ("task_output", {"target_vars": names("reply")}),
    }
    return graph(nodes, "ask.human_reply > out.reply")


def parsing(data):
    """Fails at `parse` unless `data` is JSON."""
    nodes = {
        "first": ("string", {"value": "x"}),
        "parse": ("json_extractor", {"data": data, "extract_keys": names("a")}),
        "out": ("task_output", {"target_vars": names("a")}),
    }
    return graph(nodes, "first.text > parse.trigger", "parse.a > out.a")


def working(task="Count the plums."):
    """An agent, whose summary is the output."""
    nodes = {
        "agent": ("agent_loop", {"messages": task}),
        "out": ("task_output", {"target_vars": names("said")}),
    }
    return graph(nodes, "agent.summary > out.said")


def run_id(text):
    return re.search(r"`(\w{4,})`", text)[1]


async def start(bot, words, *place):
    return run_id(await bot.chat.ask(f"/run {words}", *place))


async def milestone(messenger, run, words, count=1):
    """The `count`th message of the run that has `words` after its id, progress cards aside."""

    def found():
        told = [each for each in messenger.received if each.meta["purrcat.key"] != f"run-{run}"]
        told = [each for each in told if f"`{run}`{words}" in each.text]
        return told[count - 1 :] and told[count - 1]

    return await messenger.until(found)
