"""The eight points, judged from a sensor's source and from its trial."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bot.cli.sensor_check.source import Source
from bot.cli.sensor_check.trial import ANSWER_SECONDS, ASKING_SECONDS, HANDSHAKE_SECONDS, Trial
from bot.sensor_host.environment import is_given
from bot.sensor_protocol.older_styles.adapter import HANDSHAKE
from core.base.texts import Text
from core.config.settings import sensor_name

_LINES_SHOWN = 8
_DELIVERS = {"agent_message_chunk", "express", "on_delivery()"}
# For each capability, what in a script shows that it has it.
_SIGNS = {
    "express": _DELIVERS,
    "ack": {"_purrcat/ack", "on_delivery()"},
    "stream": {"_purrcat/draft", "on_draft()"},
    "schedule": {"_purrcat/due"},
    "feeds": {"purrcat.subscription"},
    "speech": {"_purrcat/transcribe", "_purrcat/speak"},
}
_WITH_SESSION = ("session/prompt", "session/cancel", "session/set_mode")


@dataclass(frozen=True)
class Point:
    title: Text
    passed: bool | None  # None: the script did not get far enough.
    details: list[Text]


def judge(source: Source, trial: Trial) -> list[Point]:
    def point(title: Text, faults: Iterator[Text], *, was_tried: bool = True) -> Point:
        found = list(faults)
        return Point(title, False if found else was_tried or None, found)

    ran, spoke = not trial.build_fault, bool(trial.calls)
    return [
        point(Text("checkup.point_stdout"), _stdout(trial), was_tried=ran),
        point(Text("checkup.point_stays"), _stays(trial), was_tried=ran),
        point(Text("checkup.point_manifest"), _manifest(source, trial)),
        point(Text("checkup.point_dependencies"), _dependencies(source, trial)),
        point(Text("checkup.point_handshake"), _handshake(trial), was_tried=ran),
        point(Text("checkup.point_credentials"), _credentials(trial), was_tried=ran),
        point(Text("checkup.point_session"), _session(source, trial), was_tried=ran and spoke),
        point(Text("checkup.point_failures"), _failures(source, trial), was_tried=ran),
    ]


def _stdout(trial: Trial) -> Iterator[Text]:
    if trial.junk:
        yield Text("checkup.junk", line=repr(trial.junk[0]))


def _stays(trial: Trial) -> Iterator[Text]:
    if trial.exited:
        yield Text("checkup.exited", log=_end_of_log(trial))
        if "address already in use" in _end_of_log(trial).lower():
            yield Text("checkup.address_taken", name=trial.sensor.name)
    elif trial.is_deaf:
        yield Text("checkup.deaf", seconds=ANSWER_SECONDS)


def _end_of_log(trial: Trial) -> str:
    return "\n".join(trial.log[-_LINES_SHOWN:])


def _manifest(source: Source, trial: Trial) -> Iterator[Text]:
    sensor, manifest = trial.sensor, trial.manifest
    yield from trial.manifest_faults
    if trial.manifest_faults and not manifest:
        return
    if trial.owes_ack:
        yield Text("checkup.no_ack", seconds=ANSWER_SECONDS, log=_end_of_log(trial))
    for name, place in source.variables.items():
        if name not in sensor.env and not is_given(name):
            yield Text("checkup.undeclared_variable", name=name, place=place)
    if not manifest or trial.is_class or source.faults:
        return
    if sensor_name(manifest.name) != sensor.name:
        yield Text("checkup.other_name", name=sensor.name)
    declared = manifest.capabilities.model_fields_set
    for capability, signs in _SIGNS.items():
        does = bool(source.words & signs)
        if capability in sensor.can and declared and not does:
            yield Text("checkup.unused_capability", name=capability)
        elif does and capability not in sensor.can and capability != "ack":
            yield Text("checkup.undeclared_capability", name=capability)
    # One that only delivers still has to ask for its credentials.
    observes = source.words & {"session/prompt", "observe", "prompt()"} and not trial.credentials
    if observes and declared and "observe" not in sensor.can:
        yield Text("checkup.undeclared_capability", name="observe")


def _dependencies(source: Source, trial: Trial) -> Iterator[Text]:
    yield from source.faults
    if trial.build_fault:
        yield trial.build_fault
    missing = set(re.findall(r"No module named '([\w.]+)'", "\n".join(trial.log)) * trial.exited)
    if missing := missing | (set() if source.has_metadata else source.packages):
        yield Text("checkup.undeclared_packages", names=", ".join(sorted(missing)))


def _handshake(trial: Trial) -> Iterator[Text]:
    first = trial.calls[:2]
    methods = [call["method"][:40] for call in first]
    if trial.build_fault:
        return
    if HANDSHAKE in first:
        yield Text("checkup.older_style")
    elif not first:
        yield Text("checkup.no_handshake", seconds=HANDSHAKE_SECONDS)
    elif methods != ["initialize", "session/new"] or not all("id" in call for call in first):
        yield Text("checkup.bad_handshake", methods=", ".join(methods))


def _credentials(trial: Trial) -> Iterator[Text]:
    if trial.credentials and not (trial.build_fault or trial.asked_for_credentials):
        yield Text("checkup.not_asked", names=", ".join(trial.credentials), seconds=ASKING_SECONDS)
        refusals = [line for line in trial.log if line.startswith("session/prompt was refused")]
        yield from (Text("checkup.refused", line=line) for line in refusals[:1])


def _session(source: Source, trial: Trial) -> Iterator[Text]:
    wrong = {
        call["method"]
        for call in trial.made(*_WITH_SESSION)
        if not isinstance(params := call.get("params"), dict)
        or params.get("sessionId") != trial.session_id
    }
    # It may well have had nothing to say during its trial.
    never_echoes = source.invents_session or "sessionId" not in source.words
    if "session/prompt" in source.words and never_echoes:
        wrong.add("session/prompt")
    yield from (Text("checkup.wrong_session", method=method) for method in sorted(wrong))


def _failures(source: Source, trial: Trial) -> Iterator[Text]:
    yield from (Text("checkup.swallowed", place=place) for place in source.swallowed)
    # The last line of the log is the watchdog's own.
    is_mute = len(trial.log) <= trial.exited and not trial.made("session/prompt")
    if is_mute and (trial.exited or trial.credentials) and not trial.build_fault:
        yield Text("checkup.mute")
