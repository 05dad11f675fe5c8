"""The service and its sensors: as they are if it runs, else as they would start."""

import asyncio
import contextlib
import errno
from collections.abc import Iterator

import aiohttp

from bot.access.lists import refused_organisations
from bot.cli.client.connector import admin_session
from bot.cli.doctor.snapshot import Finding, Level, Snapshot, unchecked
from bot.cli.setup.messengers import Messenger, messengers_among
from bot.cli.setup.sensor_steps import build, run_step
from bot.cli.setup.settings import local_time
from bot.sensor_protocol.manifest import Sensor
from bot.service.home_lock import HomeLock
from core.base.json_fields import objects_in
from core.base.messages import Json
from core.base.texts import Problem, Text

_SECONDS = 10
_BUILD_SECONDS = 40
_STATES = {
    "running": (Level.OK, Text("sensors.state_running")),
    "connected": (Level.OK, Text("sensors.state_connected")),
    "installing": (Level.WARNING, Text("sensors.state_installing")),
    "starting": (Level.WARNING, Text("sensors.state_starting")),
    "connecting": (Level.WARNING, Text("sensors.state_connecting")),
    "waiting": (Level.FAULT, Text("sensors.state_waiting")),
    "restarting": (Level.FAULT, Text("sensors.state_restarting")),
    "failed": (Level.FAULT, Text("sensors.state_failed")),
}


async def timezone(snapshot: Snapshot) -> list[Finding]:
    if snapshot.settings_file.problem:
        return unchecked(snapshot.settings_file)
    now = local_time(snapshot.settings)
    if "timezone" in snapshot.settings.model_fields_set:
        return [Finding(Level.OK, now)]
    return [Finding(Level.WARNING, Text("doctor.zone_unset", now=now))]


async def admin(snapshot: Snapshot) -> list[Finding]:
    host, port = snapshot.settings.admin.host, snapshot.settings.admin.port
    if url := HomeLock(snapshot.home).address():
        await _status(snapshot, url)
        findings = [Finding(Level.OK, Text("doctor.running", url=url))]
    elif snapshot.settings_file.problem:
        return unchecked(snapshot.settings_file)
    else:
        try:
            (await asyncio.get_running_loop().create_server(asyncio.Protocol, host, port)).close()
        except (OSError, UnicodeError) as error:
            taken = getattr(error, "errno", None) == errno.EADDRINUSE
            key = "service.port_in_use" if taken else "service.cannot_listen"
            raise Problem(Text(key, host=host, port=port, cause=error)) from None
        findings = [Finding(Level.OK, Text("doctor.stopped", host=host, port=port))]
    if host not in ("localhost", "::1") and not host.startswith("127."):
        findings.append(Finding(Level.WARNING, Text("doctor.open_port", host=host)))
    return findings


async def sensors(snapshot: Snapshot) -> list[Finding]:
    live: dict[str, Json] = {}
    if url := HomeLock(snapshot.home).address():
        with contextlib.suppress(Problem):  # The check of the admin port tells of it.
            status = await _status(snapshot, url)
            live = {each["name"]: each for each in objects_in(status.get("sensors"))}
    findings = [_state_finding(each) for each in live.values() if each["state"] in _STATES]
    if snapshot.activation.problem:
        return findings + unchecked(snapshot.activation)
    enabled = [each for each in snapshot.sensors.values() if each.enabled]
    stopped = (each for each in enabled if live.get(each.name, {}).get("state") not in _STATES)
    findings += await asyncio.gather(*(_check_stopped(snapshot, each) for each in stopped))
    return findings + list(_setup_faults(snapshot, enabled))


async def owner(snapshot: Snapshot) -> list[Finding]:
    if snapshot.settings_file.problem:
        return unchecked(snapshot.settings_file)
    enabled = {name: each for name, each in snapshot.sensors.items() if each.enabled}
    owners = [each for each in snapshot.settings.owners if each.partition(":")[0] in enabled]
    owners += [name for name, each in enabled.items() if each.trusted and each.type == "message"]
    refusals = refused_organisations(snapshot.settings.members, snapshot.sensors)
    faults = [Finding(Level.FAULT, Text("people.in_settings", fault=each)) for each in refusals]
    if owners:
        return [Finding(Level.OK, Text("doctor.owners", names=", ".join(owners))), *faults]
    return [Finding(Level.WARNING, Text("doctor.no_owner")), *faults]


async def _status(snapshot: Snapshot, url: str) -> Json:
    snapshot.secrets.add(HomeLock(snapshot.home).token())
    try:
        async with admin_session(snapshot.home, _SECONDS) as session:
            response = await session.get("/api/status")
            if response.ok:
                return dict(await response.json())
            cause = f"HTTP {response.status}"
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        cause = type(error).__name__
    raise Problem(Text("doctor.no_answer", url=url, cause=cause))


def _state_finding(sensor: Json) -> Finding:
    level, state = _STATES[sensor["state"]]
    key = "doctor.sensor_failing" if level is Level.FAULT else "doctor.sensor"
    return Finding(level, Text(key, name=sensor["name"], state=state, detail=sensor["detail"]))


async def _check_stopped(snapshot: Snapshot, sensor: Sensor) -> Finding:
    name = sensor.name
    if sensor.fault:
        return Finding(Level.FAULT, Text("sensors.cannot_start", name=name, cause=sensor.fault))
    if sensor.setup:
        return await _check_messenger(snapshot, Messenger(name, sensor, sensor.setup))
    # With no `setup`, a manifest does not say which of its variables are optional.
    blank = ", ".join(key for key, value in sensor.env.items() if not value)
    if blank and not sensor.is_bundled:
        return Finding(Level.WARNING, Text("doctor.sensor_blank", name=name, keys=blank))
    return Finding(Level.OK, Text("doctor.sensor_ready", name=name))


async def _check_messenger(snapshot: Snapshot, messenger: Messenger) -> Finding:
    name, sensor, form = messenger
    if lacking := ", ".join(form.missing_from(sensor.env)):
        return Finding(Level.FAULT, Text("doctor.sensor_lacks", name=name, keys=lacking))
    for variable in snapshot.service_only:
        if any(f"${{{variable}}}" in sensor.env.get(field, "") for field in form.fields):
            return Finding(Level.NOTE, Text("doctor.elsewhere", name=variable))
    if "check" not in form.steps:
        return Finding(Level.OK, Text("doctor.sensor_ready", name=name))
    for secret in form.secrets_in(sensor.env):
        snapshot.secrets.add(secret)
    advice: list[Text] = []
    language = snapshot.settings.language
    try:
        python = await asyncio.wait_for(build(snapshot.home, messenger), _BUILD_SECONDS)
        bot = await run_step(messenger, "check", str, python, language, {}, advise=advice.append)
    except TimeoutError:
        return Finding(Level.WARNING, Text("doctor.not_built", name=name, seconds=_BUILD_SECONDS))
    except Problem as problem:
        return Finding(Level.FAULT, Text("doctor.account_failed", name=name, cause=problem.text))
    accepted = Text("wizard.accepted", name=messenger.label, bot=bot[:100])
    if advice:
        return Finding(Level.NOTE, Text.lines([accepted, *advice]))
    return Finding(Level.OK, accepted)


def _shared_accounts(snapshot: Snapshot, enabled: list[Sensor]) -> Iterator[Finding]:
    """Find the sensors that have the same value for a field that a manifest calls exclusive."""
    messengers = messengers_among(snapshot.sensors.values())
    fields = (field for each in messengers for field in each.form.fields.items())
    exclusive = {name: field.exclusive.text for name, field in fields if field.exclusive}
    for variable, what in exclusive.items():
        users: dict[str, list[str]] = {}
        for sensor in enabled:
            users.setdefault(sensor.env.get(variable, ""), []).append(sensor.name)
        for names in (names for value, names in users.items() if value and len(names) > 1):
            yield Finding(Level.FAULT, Text("doctor.same_app", names=", ".join(names), what=what))


def _setup_faults(snapshot: Snapshot, enabled: list[Sensor]) -> Iterator[Finding]:
    owned = {each.partition(":")[0] for each in snapshot.settings.owners}
    for sensor in enabled:
        if sensor.unused_keys:
            keys = ", ".join(sensor.unused_keys)[:200]
            yield Finding(Level.WARNING, Text("checkup.unused_keys", name=sensor.name, keys=keys))
        is_known = sensor.is_bundled or sensor.trusted or sensor.name in owned
        if sensor.type == "message" and not is_known:
            yield Finding(Level.NOTE, Text("doctor.sensor_untrusted", name=sensor.name))
    yield from _shared_accounts(snapshot, enabled)
    if not any(each.type == "message" and not each.fault for each in enabled):
        yield Finding(Level.WARNING, Text("doctor.no_messenger"))
    is_due = snapshot.pulse.value.active or any(each.active for each in snapshot.alarms.value.root)
    if is_due and not any("schedule" in each.can for each in enabled):
        yield Finding(Level.WARNING, Text("doctor.no_clock"))
