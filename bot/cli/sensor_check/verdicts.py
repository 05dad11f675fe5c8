"""Judges a sensor on the check's eight points, from its source and its recorded run."""

import errno
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from bot.cli.sensor_check.recording import (
    ANSWER_SECONDS,
    ASKING_SECONDS,
    HANDSHAKE_SECONDS,
    Recording,
)
from bot.cli.sensor_check.source import Source
from bot.sensor_host.environment import is_given
from bot.sensor_protocol.older_styles.adapter import HANDSHAKE
from core.base.texts import Text
from core.config.settings import sensor_name

_LINES_SHOWN = 8
_DELIVERS = {"agent_message_chunk", "express", "on_delivery()", "serve_platform()"}
# For each capability, what in a script shows that it has it.
_SIGNS = {
    "express": _DELIVERS,
    "ack": {"_purrcat/ack", "on_delivery()", "serve_platform()"},
    "stream": {"_purrcat/draft", "on_draft()", "draft_seconds="},
    "schedule": {"_purrcat/due"},
    "feeds": {"purrcat.subscription"},
    "webhooks": {"_purrcat/webhook"},
    "documents": {"_purrcat/read_document", "serve_documents()"},
    "speech": {"_purrcat/transcribe", "_purrcat/speak"},
}
_WITH_SESSION = ("session/prompt", "session/cancel", "session/set_mode")


@dataclass(frozen=True)
class Verdict:
    title: Text
    passed: bool | None  # None: the script did not get far enough.
    details: list[Text]


def judge(source: Source, recording: Recording) -> list[Verdict]:
    def verdict(title: str, faults: Iterator[Text], *, was_tried: bool = True) -> Verdict:
        found = list(faults)
        return Verdict(Text(title), False if found else was_tried or None, found)

    ran, spoke = not recording.build_fault, bool(recording.calls)
    return [
        verdict("checkup.point_stdout", _stdout(recording), was_tried=ran),
        verdict("checkup.point_stays", _stays(recording), was_tried=ran),
        verdict("checkup.point_manifest", _manifest(source, recording)),
        verdict("checkup.point_dependencies", _dependencies(source, recording)),
        verdict("checkup.point_handshake", _handshake(recording), was_tried=ran),
        verdict("checkup.point_credentials", _credentials(recording), was_tried=ran),
        verdict("checkup.point_session", _session(source, recording), was_tried=ran and spoke),
        verdict("checkup.point_failures", _failures(source, recording), was_tried=ran),
    ]


def _stdout(recording: Recording) -> Iterator[Text]:
    if recording.junk:
        yield Text("checkup.junk", line=repr(recording.junk[0]))


def _stays(recording: Recording) -> Iterator[Text]:
    if recording.exited:
        yield Text("checkup.exited", log=_end_of_log(recording))
        if os.strerror(errno.EADDRINUSE).lower() in _end_of_log(recording).lower():
            yield Text("checkup.address_taken", name=recording.sensor.name)
    elif recording.is_deaf:
        yield Text("checkup.deaf", seconds=ANSWER_SECONDS)


def _end_of_log(recording: Recording) -> str:
    return "\n".join(recording.log[-_LINES_SHOWN:])


def _manifest(source: Source, recording: Recording) -> Iterator[Text]:
    sensor, manifest = recording.sensor, recording.manifest
    yield from recording.manifest_faults
    if recording.manifest_faults and not manifest:
        return
    if recording.owes_ack:
        yield Text("checkup.no_ack", seconds=ANSWER_SECONDS, log=_end_of_log(recording))
    for name, place in source.variables.items():
        if name not in sensor.env and not is_given(name):
            yield Text("checkup.undeclared_variable", name=name, place=place)
    if not manifest or recording.is_class or source.faults:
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
    observes = source.words & {"session/prompt", "observe", "prompt()"}
    if observes and not recording.credentials and declared and "observe" not in sensor.can:
        yield Text("checkup.undeclared_capability", name="observe")


def _dependencies(source: Source, recording: Recording) -> Iterator[Text]:
    yield from source.faults
    if recording.build_fault:
        yield recording.build_fault
    log = "\n".join(recording.log) if recording.exited else ""
    missing = set(re.findall(r"No module named '([\w.]+)'", log))
    if missing := missing | (set() if source.has_metadata else source.packages):
        yield Text("checkup.undeclared_packages", names=", ".join(sorted(missing)))


def _handshake(recording: Recording) -> Iterator[Text]:
    first = recording.calls[:2]
    methods = [call["method"][:40] for call in first]
    if recording.build_fault:
        return
    if HANDSHAKE in first:
        yield Text("checkup.older_style")
    elif not first:
        yield Text("checkup.no_handshake", seconds=HANDSHAKE_SECONDS)
    elif methods != ["initialize", "session/new"] or not all("id" in call for call in first):
        yield Text("checkup.bad_handshake", methods=", ".join(methods))


def _credentials(recording: Recording) -> Iterator[Text]:
    if recording.credentials and not (recording.build_fault or recording.asked_for_credentials):
        names, prompts = ", ".join(recording.credentials), recording.calls_to("session/prompt")
        yield Text("checkup.not_asked", names=names, seconds=ASKING_SECONDS)
        errors = (recording.errors.get(str(call.get("id"))) for call in prompts)
        if cause := next(filter(None, errors), None):
            yield Text("checkup.refused", cause=cause)


def _session(source: Source, recording: Recording) -> Iterator[Text]:
    wrong = {
        call["method"]
        for call in recording.calls_to(*_WITH_SESSION)
        if not isinstance(params := call.get("params"), dict)
        or params.get("sessionId") != recording.session_id
    }
    # It may well have had nothing to say during its run.
    never_echoes = source.invents_session or "sessionId" not in source.words
    if "session/prompt" in source.words and never_echoes:
        wrong.add("session/prompt")
    yield from (Text("checkup.wrong_session", method=method) for method in sorted(wrong))


def _failures(source: Source, recording: Recording) -> Iterator[Text]:
    yield from (Text("checkup.swallowed", place=place) for place in source.swallowed)
    # The last line of the log is the service's own.
    is_mute = len(recording.log) <= recording.exited and not recording.calls_to("session/prompt")
    if is_mute and (recording.exited or recording.credentials) and not recording.build_fault:
        yield Text("checkup.mute")
