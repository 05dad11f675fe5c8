"""How nodes run scripts: as Bash does, but with the two streams and the exit code kept apart."""

import json
from collections.abc import Iterator

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.context import Context
from core.harness.values import as_number
from core.sandbox.sandbox import Cap
from core.sandbox.sandboxes import Result
from core.tools.tool import Action, Output

_USUAL_SECONDS = 300


def timeout_faults(config: Json) -> Iterator[Text]:
    if (as_number(config["timeout"]) or 0) <= 0:
        yield Text("nodes.bad_timeout")


async def run_script(context: Context, script: str, shown: Json) -> Result:
    """Run a script in the sandbox. Raises `Problem` if a cap stops it."""
    services, results = context.services, []
    seconds = float(as_number(context.job.config.get("timeout")) or _USUAL_SECONDS)
    # Bash decides who may run a command, and whether an owner must agree first.
    approval = (await services.bash.prepare({"command": ":"}, context.caller)).approval

    async def run() -> Output:
        space, approved = context.caller.space, approval is not None
        results.append(
            await services.sandboxes.run(
                space, script, seconds, approved=approved, progress=context.caller.progress
            )
        )
        return Output("")

    await context.perform(json.dumps(shown, ensure_ascii=False), Action(run, approval=approval))
    if isinstance(results[0].ending, Cap):
        raise Problem(Text("config.lines", lines=list(results[0].notes)))
    return results[0]
