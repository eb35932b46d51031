"""What the runs of one study share: a folder, a server that we start, a budget, and a quiet server to start on."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from infermeter import runner
from infermeter.cost import shares as spent
from infermeter.cost import tariff
from infermeter.errors import InfermeterError, reason
from infermeter.load.schedule import Schedule
from infermeter.model.manifest import Manifest, WorkloadInfo
from infermeter.model.summary import Summary
from infermeter.render.progress import Progress, Snapshot
from infermeter.runner.preparation import load_ungraded, prepare_graded
from infermeter.runner.results import Results, ensure_results
from infermeter.servers.engine import Engine, EngineSettings
from infermeter.servers.launch import LOG, Launch
from infermeter.spec import Spec
from infermeter.store.folder import RunFolder
from infermeter.tasks import GradedRun
from infermeter.telemetry import sampling
from infermeter.tokenizer import Tokenizer
from infermeter.wire.discovery import look_at
from infermeter.workloads.base import Workloads

_LONGEST_DRAIN_S = 120.0
_SHORT_RUN_S = 20.0


class Stopped(Exception):
    """The study cannot go on, though nothing is wrong: `why` is "signal" or "budget"."""

    def __init__(self, why: str) -> None:
        self.why = why


class _RunProgress(Progress):
    """A study names its server once, not for each run, and keeps short runs out of a log."""

    announced = False

    def announce(self, manifest: Manifest) -> None:
        if not self.announced:
            super().announce(manifest)
        self.announced = True

    def update(self, now: Snapshot) -> None:
        if self._live or now.elapsed_s > _SHORT_RUN_S:
            super().update(now)


def set_aside(folder: RunFolder, to: Path | None = None) -> None:
    """A run that was cut short is kept, beside its folder or at `to`, with a number. It is then made afresh."""
    if folder.path.exists():
        to = to or folder.path.with_name(f"{folder.path.name}.unfinished")
        names = (to.with_name(f"{to.name}-{number}") for number in itertools.count(1))
        try:
            to.parent.mkdir(parents=True, exist_ok=True)
            folder.path.rename(next(name for name in names if not name.exists()))
        except OSError as error:
            raise InfermeterError(f"Cannot move {folder.path} aside: {reason(error)}.") from None


class Session:
    """Holds the folder while it is entered, and keeps up to `engines` embedded engines running."""

    def __init__(self, folder: RunFolder, *, quiet: bool, engines: int = 1) -> None:
        self.folder, self.progress = folder, _RunProgress(quiet=quiet)
        self.spent_usd = 0.0
        # Why the study stopped early, if it did: "signal", "budget" or "error".
        self.stopped: str | None = None
        self.error: InfermeterError | None = None
        self._most_engines = engines
        self._engines: dict[tuple[str, EngineSettings], Engine] = {}
        # The one server of --serve, since two would share the hardware; and those that were only waited for.
        self._launches: dict[tuple[object, ...], Launch] = {}
        self._data: WorkloadInfo | None = None
        self._models: Sequence[str | None] = (None,)
        self._stack, self._signalled = contextlib.ExitStack(), False
        self._undrained: tuple[Spec, float] | None = None

    def __enter__(self) -> Self:
        path = self.folder.path
        try:
            if not path.exists():
                path.mkdir(parents=True)
                self._stack.callback(_remove_if_empty, path)
        except OSError as error:
            raise InfermeterError(f"Cannot create {path}: {reason(error)}.") from None
        self._stack.enter_context(self.folder.locked())
        if not (path / LOG).exists():
            self._stack.callback(_remove_lone_log, path)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextlib.contextmanager
    def stopping(self) -> Iterator[None]:
        """Notes what stops the study, so that what it has measured can still be reported."""
        try:
            yield
        except Stopped as stop:
            self.stopped = stop.why
        except KeyboardInterrupt:
            self.stopped = "signal"
        except InfermeterError as error:
            self.stopped, self.error = "error", error

    def why_nothing(self, otherwise: str = "Nothing was measured.") -> BaseException:
        """What to raise if there is nothing to report."""
        if self.stopped == "signal":
            return KeyboardInterrupt()
        spent = "--max-cost was spent before there was anything to report."
        return self.error or InfermeterError(spent if self.stopped == "budget" else otherwise)

    def engine(self, spec: Spec) -> Engine | None:
        """The spec's engine, which is started unless it is running."""
        if not spec.engine:
            return None
        key = (spec.engine, EngineSettings.of(spec, spec.batched))
        if key in self._engines and not self._engines[key].alive:
            self._engines.pop(key).stop()
        if key not in self._engines:
            tariff.check(spec)
            if len(self._engines) >= self._most_engines:
                self._engines.pop(next(iter(self._engines))).stop()
            self._engines[key] = self._stack.enter_context(Engine(*key, self.progress.say))
        return self._engines[key]

    def launch(self, spec: Spec, folder: Path | None = None) -> Launch | None:
        """The spec's server of --serve or --wait, which is started unless it is running. Its log goes in `folder`."""
        if not spec.serve:
            self.stop_server()
        if not (spec.serve or spec.wait):
            return None
        key = (spec.serve, spec.url)
        if (known := self._launches.get(key)) and not known.alive:
            unseen = None if known.has_failed else known.failure(suspect=False)
            self.stop_server()
            if unseen:
                raise unseen
        if key not in self._launches:
            launch = Launch(spec, self.progress.say, folder and folder / LOG)
            self.check_data(spec)
            launch.models = self._models if spec.row_models is not False else (None,)
            if spec.serve:
                self.stop_server()
            self._launches[key] = self._stack.enter_context(launch)
            self._launches[key].keep_log(self.folder.path / LOG)
        return self._launches[key]

    def stop_server(self) -> None:
        """That of --serve, if one is running."""
        for key in [key for key, launch in self._launches.items() if launch.command]:
            self._launches.pop(key).stop()
            self._undrained = None

    def check_data(self, spec: Spec) -> WorkloadInfo:
        """Once, before a server takes minutes to start."""
        if not self._data:
            tariff.check(spec)
            spec = Launch(spec, self.progress.say).running(spec)
            graded, tokenizer = prepare_graded(spec, 0), Tokenizer(spec.tokenizer) if spec.tokenizer else None
            data = graded.workloads if graded else load_ungraded(spec, 0, tokenizer)
            self._data, self._models = data.info, data.known_models
        return self._data

    def run(
        self,
        spec: Spec,
        name: str,
        *,
        observer: runner.Observer | None = None,
        graded: GradedRun | None = None,
        planned: Schedule | None = None,
        adapt: Callable[[Workloads], Workloads] | None = None,
        for_speed: bool = False,
        ranked: bool = False,
    ) -> Results:
        """Make one run, in the folder `name`. Raises `Stopped` if it was interrupted or the money is spent."""
        if self._signalled:
            raise Stopped("signal")
        if spec.max_cost and self.spent_usd >= spec.max_cost:
            raise Stopped("budget")
        spec = replace(
            spec, out=str(self.folder.path / name), max_cost=spec.max_cost and spec.max_cost - self.spent_usd
        )
        try:
            launch = self.launch(spec)
            self.drain()
            engine = self.engine(spec)
            results = runner.execute(
                spec,
                self.progress,
                observer,
                graded,
                planned=planned,
                engine=engine,
                launch=launch,
                adapt=adapt,
                for_speed=for_speed,
                ranked=ranked,
            )
        except KeyboardInterrupt:
            raise Stopped("signal") from None
        except InfermeterError:
            if (unfinished := RunFolder(str(spec.out))).manifest.exists():
                self._count_cost(unfinished)
            raise
        if launch:
            launch.keep_log()
        self._count_cost(results.folder)
        if (why := str(results.manifest.outcome.stopped)) in ("signal", "budget"):
            raise Stopped(why)
        self._note_abandoned(spec, results.summary)
        self._signalled = results.signalled
        return results

    def count_earlier_cost(self, depth: int) -> None:
        """Of the runs that lie so many folders down. Unfinished ones were paid for too."""
        for manifest in self.folder.path.glob("*/" * depth + "manifest.json"):
            self._count_cost(RunFolder(manifest.parent))

    def _count_cost(self, run: RunFolder) -> None:
        if (manifest := run.read_manifest()).tariff:
            ensure_results(run)
            self.spent_usd += spent.budget_used(run, manifest)

    def _note_abandoned(self, spec: Spec, summary: Summary) -> None:
        """A run waits for its replies, so only those that it gave up on can still be in the server."""
        if abandoned := summary.requests.cancelled + summary.failed_with("timeout"):
            pace = summary.requests_per_s or abandoned / max(1, summary.duration_s or 0)
            self._undrained = spec, min(_LONGEST_DRAIN_S, abandoned / pace)

    def drain(self, within_s: float = _LONGEST_DRAIN_S) -> None:
        """Wait until the server says that it is idle or, if it cannot say, for as long as that should take."""
        if not self._undrained:
            return
        (spec, expected_s), self._undrained = self._undrained, None
        self.progress.say("Waiting for the server to finish the requests that were given up on")
        engine = self._engines.get((str(spec.engine), EngineSettings.of(spec, spec.batched)))
        launch = self._launches.get((spec.serve, spec.url))
        urls = [engine.url] if engine else launch.urls if launch else spec.url
        servers = [look_at(spec, url) for url in urls]
        if not sampling.wait_until_idle(spec, servers, min(within_s, _LONGEST_DRAIN_S)):
            time.sleep(max(0, min(within_s, expected_s)))


def _remove_lone_log(path: Path) -> None:
    """Nothing was measured, so nothing is to stand in the way of the next try."""
    with contextlib.suppress(OSError):
        if [entry.name for entry in path.iterdir()] == [LOG]:
            (path / LOG).unlink()


def _remove_if_empty(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.rmdir()
