"""Runs the chats' install jobs, and installs the sensors that are enabled but missing."""

import asyncio
import contextlib
import dataclasses
import importlib
import logging
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING

from bot.access.people import Principal
from bot.delivery.notices import Notices
from bot.delivery.routing import Replies
from bot.market.atomic_update import AtomicUpdates, on_disk
from bot.market.jobs import INSTALL_QUESTION, Job, Step, stored_jobs
from bot.market.kinds import Kind, NotFound
from bot.market.services import InstallServices
from core.base.backoff import Backoff
from core.base.chat import Post, StopReason, inline
from core.base.conversation import OWNER_CHAT
from core.base.ids import short_id
from core.base.tasks import Workers
from core.base.texts import Problem, Text
from core.config.home import write_atomically
from core.requests.request import OWNERS, Answer, Request, Waiter
from core.requests.requests import Requests
from core.store import audit
from core.store.database import Change

if TYPE_CHECKING:
    from bot.market.installer import Installer

log = logging.getLogger(__name__)

MOST_JOBS = 20
_WORDS = "words"
_MOST_CRASHES = 3
_QUIET_SECONDS = 5
_PAUSES = Backoff(30, 3600)


class Installs:
    """Keeps the jobs and their questions. The code that installs is imported on first use."""

    def __init__(
        self,
        services: InstallServices,
        updates: AtomicUpdates,
        requests: Requests,
        replies: Replies,
        notices: Notices,
    ) -> None:
        self._services, self._folder = services, services.home.state / "installs"
        self._updates, self._replies, self._notices = updates, replies, notices
        self._requests = requests
        requests.on_expiry(INSTALL_QUESTION, self._discard_staged)
        self._installer: Installer | None = None
        self._jobs: dict[str, Job] = {}
        self._job_workers = Workers(self._run_job)
        self._sensor_workers = Workers(self._install_missing)
        self._failures: dict[str, tuple[int, float]] = {}  # By sensor: count, next attempt.

    async def installer(self) -> "Installer":
        """Give the installer. The first call imports it, off the event loop."""
        if not self._installer:
            await asyncio.to_thread(importlib.import_module, "bot.market.install_steps")
        from bot.market.installer import Installer

        self._installer = self._installer or Installer(self._services, self._folder, self._updates)
        return self._installer

    async def resume(self, *, after_crash: bool) -> None:
        """Go on with the stored jobs, and delete the folders that no job or question needs."""
        services, change = self._services, Change()
        jobs = await stored_jobs(services.db)
        await asyncio.to_thread(self._delete_all_but, {job.id for job in jobs} | self._ids())
        for job in jobs:
            self._store(change, dataclasses.replace(job, crashes=job.crashes + after_crash))
        if jobs:
            await services.db.commit(change)

    async def close(self) -> None:
        await asyncio.gather(self._job_workers.close(), self._sensor_workers.close())
        if self._installer:
            await self._installer.close()

    async def begin(
        self,
        change: Change,
        who: Principal,
        step: Step,
        kind: Kind | None,
        words: str,
        *,
        enable: bool = False,
    ) -> None:
        """Store a job, which starts once `change` is committed and answers the chat itself."""
        if len(self._ids()) >= MOST_JOBS:
            raise Problem(Text("installs.too_many_jobs", limit=MOST_JOBS))
        while (job_id := short_id(4)) in self._ids():
            pass
        await on_disk(write_atomically, self._folder / job_id / _WORDS, words.encode())
        self._store(change, Job(job_id, step, who.target, _audit_name(who), kind, enable))

    def questions(self) -> list[Request[Job]]:
        """List the installs that wait for the owner's yes or no."""
        return self._requests.all_open(INSTALL_QUESTION)

    def decide(
        self, change: Change, who: Principal, question: Request[Job], *, agreed: bool
    ) -> None:
        """Answer a question. If another answer came first, committing raises `AlreadySettled`."""
        job, answer = question.body, Answer("yes" if agreed else "no", _audit_name(who))
        self._requests.answer(change, question, answer, Text("installs.no_question"))
        if agreed:
            self._store(change, dataclasses.replace(job, target=who.target, who=answer.by))
        else:
            subject, detail = f"{job.kind} {job.name}", f"{job.source} sha256:{job.sha256}"
            audit.record(change, answer.by, "declined", subject, detail)
            self._discard_staged(change, question)

    async def run_due(self) -> None:
        """Install the sensors that are enabled but missing. It is called every second."""
        services = self._services
        missing = services.supervisor.missing()
        self._failures = {name: self._failures[name] for name in missing if name in self._failures}
        for name in missing:
            is_due = self._failures.get(name, (0, 0))[1] <= time.monotonic()
            if is_due and name not in self._sensor_workers:
                self._sensor_workers.wake(name)

    def _ids(self) -> set[str]:
        """Collect the ids of the jobs that are under way or wait for an answer."""
        return {*self._jobs, *(each.id for each in self.questions())}

    def _ask(self, change: Change, job: Job) -> None:
        """Put a question in the job's place. Its staged files stay, and its words go."""

        def asked() -> None:
            del self._jobs[job.id]
            _delete_soon(self._folder / job.id / _WORDS)

        expires = time.time() + self._services.settings.value.limits.approval_seconds
        waiter = Waiter(job.id, OWNER_CHAT)
        question = Request(INSTALL_QUESTION, job.id, job, waiter, job.target, OWNERS, expires)
        job.drop(change)
        self._requests.open(change.then(asked), question)

    def _discard_staged(self, change: Change, question: Request[Job]) -> None:
        change.then(lambda: _delete_soon(self._folder / question.id))

    def _store(self, change: Change, job: Job) -> None:
        def stored() -> None:
            self._jobs[job.id] = job
            self._job_workers.wake(job.id)

        job.store(change)
        change.then(stored)

    def _drop(self, change: Change, job: Job) -> None:
        def dropped() -> None:
            self._jobs.pop(job.id, None)
            _delete_soon(self._folder / job.id)

        job.drop(change)
        change.then(dropped)

    async def _run_job(self, job_id: str) -> None:
        """Do a job's step, and answer its chat whatever comes of it."""
        if not (job := self._jobs.get(job_id)):
            return
        services, folder = self._services, self._folder / job.id

        def answer(change: Change, following: Job | None, post: Post, stop: StopReason) -> None:
            self._ask(change, following) if following else self._drop(change, job)
            self._replies.respond(change, job.target, post, stop)

        def say_working() -> None:
            if self._jobs.get(job.id) is job:
                self._replies.respond(change := Change(), job.target, Post(working), None)
                services.db.commit_later(change)

        working = Text("installs.working")
        timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, say_working)
        try:
            if job.crashes >= _MOST_CRASHES:
                raise Problem(Text("installs.given_up"))
            installer = await self.installer()
            from bot.market.install_steps import InstallStep

            words = "" if job.step == "apply" else await asyncio.to_thread(self._read_words, job)
            await InstallStep(services, installer, job, folder, answer).run(words)
            return
        except Problem as problem:
            fault = problem.text
        except Exception:  # Whatever it is, the chat gets an answer.
            log.exception("An install failed")
            fault = Text("commands.failed", name="install")
        finally:
            timer.cancel()
        if self._jobs.get(job.id) is job:
            answer(change := Change(), None, Post(fault), "refusal")
            await services.db.commit_with_retries(change)

    async def _install_missing(self, name: str) -> None:
        """Install a missing sensor from the market. The owner hears of the first failure only."""
        services, failures = self._services, self._failures.get(name, (0, 0))[0] + 1
        try:
            installer = await self.installer()
            staged = await installer.stage_offer(await installer.markets.offer(Kind.SENSOR, name))
            if staged.package.name != name:
                raise NotFound(Text("installs.other_name", name=inline(staged.package.name)))
            if name in services.supervisor.missing():
                await installer.install(
                    staged,
                    "activate_sensor.json",
                    finish=lambda change, done: self._replies.tell_owner(change, done.post),
                )
        except Problem as problem:
            text = Text("installs.not_supplied", name=name, cause=problem.text)
            if failures == 1:
                self._notices.tell_daily(f"missing {name}", text)
        except Exception:
            log.exception("Installing the sensor %s failed", name)
        self._failures[name] = failures, time.monotonic() + _PAUSES.pause(failures)

    def _read_words(self, job: Job) -> str:
        try:
            return (self._folder / job.id / _WORDS).read_text("utf-8")
        except OSError:
            raise Problem(Text("installs.staged_changed")) from None

    def _delete_all_but(self, jobs: set[str]) -> None:
        for path in self._folder.glob("*"):
            if path.name not in jobs:
                shutil.rmtree(path, ignore_errors=True)


def _delete_soon(path: Path) -> None:
    def delete() -> None:
        with contextlib.suppress(OSError):
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()

    asyncio.get_running_loop().run_in_executor(None, delete)


def _audit_name(who: Principal) -> str:
    return who.identity or who.target.sensor
