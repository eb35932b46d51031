"""Keeps each endpoint's cadence on a thread of its own, so that one which hangs delays no other."""

import secrets
import threading
import time
import zlib
from collections.abc import Callable, Mapping

import msgspec

from infermeter.decisions.watch import status, view
from infermeter.decisions.watch.changes import USUAL_PROBES, USUAL_S
from infermeter.decisions.watch.exposition import prometheus
from infermeter.decisions.watch.history import History
from infermeter.decisions.watch.plan import WatchPlan
from infermeter.decisions.watch.probing import EndpointProber, signature
from infermeter.decisions.watch.quiz import TaskProbe
from infermeter.decisions.watch.summary import Watch
from infermeter.decisions.watch.wording import describe_scores, outcome, when
from infermeter.errors import InfermeterError
from infermeter.render import templates
from infermeter.render.view import View
from infermeter.servers import web
from infermeter.store import tables

_REFRESH_S = (15, 60)


class Watcher:
    def __init__(self, plan: WatchPlan, say: Callable[[str], None]) -> None:
        self._plan, self._say, self._history = plan, say, History(plan.history)
        self._probers = {
            n: EndpointProber(n, spec, self._history, plan.max_daily_usd) for n, spec in plan.endpoints.items()
        }
        self._quizzes = {n: TaskProbe(n, spec, self._history, plan.max_daily_usd) for n, spec in plan.tasks.items()}
        self._secret = secrets.token_hex(8)
        self._failures: list[BaseException] = []
        self.routes: web.Routes = {
            ("GET", "/"): self._page,
            ("GET", "/metrics"): lambda _: web.Response(prometheus(self.state()[0]), web.PROMETHEUS_TEXT),
            ("GET", "/summary.json"): lambda _: web.Response(msgspec.json.encode(self.state()[0]), "application/json"),
        }

    def state(self) -> tuple[Watch, View]:
        now = time.time()
        seen = {name: self._seen(name, now) for name in self._probers}
        summary = status.summarise(self._plan, seen, self._history.spent_on_day_of(now), now)
        return summary, view.describe(summary, seen)

    def _seen(self, name: str, now: float) -> status.EndpointHistory:
        """What was observed before an endpoint's model, lengths or questions were changed is left out."""
        plan, quiz = self._plan, self._quizzes.get(name)
        start, probe = now - plan.window_s - max(USUAL_S, USUAL_PROBES * plan.every_s), signature(plan.endpoints[name])
        observations = [observation for observation in self._history.since(name, start) if observation.probe == probe]
        return status.EndpointHistory(observations, quiz.answers_since(start) if quiz else None)

    def once(self) -> None:
        for thread in self._start(lambda name: self._probe(name, 0)):
            thread.join()
        if self._failures:
            raise self._failures[0]

    def forever(self) -> None:
        self._start(self._keep_cadence)
        while not self._failures:
            time.sleep(0.5)
        raise self._failures[0]

    def _start(self, work: Callable[[str], None]) -> list[threading.Thread]:
        def guarded(name: str) -> None:
            try:
                work(name)
            except BaseException as error:
                self._failures.append(error)

        tables.from_records([])  # Arrow's first array imports pandas, if it is installed, which would delay a probe.
        threads = [threading.Thread(target=guarded, args=(name,), daemon=True) for name in self._probers]
        for thread in threads:
            thread.start()
        return threads

    def _keep_cadence(self, name: str) -> None:
        """A restart does not probe sooner than the cadence allows, and probes that were missed are not made up."""
        every_s, now = self._plan.every_s, time.time()
        recent = [
            observation.time for observation in self._history.since(name, now - every_s) if observation.time <= now
        ]
        time.sleep(recent[-1] + every_s - now if recent else 0)
        started, number = time.monotonic(), 0
        while True:
            try:
                self._probe(name, number)
            except InfermeterError as error:  # Such as a full disk, which may pass.
                self._say(f"{name}: {error}")
            number = max(number + 1, int((time.monotonic() - started) / every_s) + 1)
            time.sleep(max(0, started + number * every_s - time.monotonic()))

    def _probe(self, name: str, number: int) -> None:
        observations = self._probers[name].probe(time.time(), zlib.crc32(f"{self._secret} {number}".encode()))
        first = next((observation for observation in observations if not observation.error), observations[0])
        self._say(f"{when(first.time)} {name}: {outcome(observations)}")
        if (quiz := self._quizzes.get(name)) and not first.error and self._is_due(quiz, first.time):
            self._say(f"{when(first.time)} {name}: {describe_scores(quiz.ask(first.time))}")

    def _is_due(self, quiz: TaskProbe, now: float) -> bool:
        """At the probe that is nearest to its time, or at the next if nothing came of it."""
        if not (every_s := self._plan.task_every_s):
            return True
        recent = quiz.answers_since(now - every_s + min(every_s, self._plan.every_s) / 2)
        return not any(answer.score is not None and answer.time <= now for answer in recent)

    def _page(self, form: Mapping[str, str]) -> web.Response:
        summary, shown = self.state()
        refresh_s = round(min(max(self._plan.every_s, _REFRESH_S[0]), _REFRESH_S[1]))
        return web.Response(templates.render("study.html", shown, summary, refresh_s=refresh_s))
