"""Makes an MLPerf run: checks what was asked, reads the data, settles on a rate, sends the load and judges it."""

import contextlib
import dataclasses
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from infermeter import workloads
from infermeter.errors import InfermeterError
from infermeter.load import local
from infermeter.load.client import Recorder
from infermeter.load.schedule import Driven, Schedule
from infermeter.mlperf import data, harmony, judging, loadgen, prompts, published, rates, server_rules, trace
from infermeter.mlperf.data.recipes import LIVECODEBENCH
from infermeter.mlperf.job import Job
from infermeter.mlperf.native import Native
from infermeter.mlperf.rules import ACCURACY, OFFLINE, OPEN_LOOP, PERFORMANCE, TEST07
from infermeter.mlperf.scoring import Scorer
from infermeter.mlperf.setup import KIND, Setup
from infermeter.model.episode import Request, Sample, Workload
from infermeter.model.manifest import Manifest, Sharing, WorkloadInfo
from infermeter.render.progress import Progress
from infermeter.runner import execute
from infermeter.runner.results import Results, write_results
from infermeter.servers.engine import Engine, EngineSettings
from infermeter.servers.launch import Launch
from infermeter.spec import Spec
from infermeter.spec.groups.server import ServerOptions
from infermeter.spec.groups.task import TaskOptions
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.store.folder import RunFolder
from infermeter.tokenizer import Tokenizer
from infermeter.wire.discovery import Server, discover
from infermeter.workloads import caching
from infermeter.workloads.base import Workloads

# Fields of a request that the rules decide.
_RULED_FIELDS = """max_tokens max_completion_tokens min_tokens temperature top_p top_k ignore_eos stop reasoning_effort
prompt messages""".split()


def run(job: Job, spec: Spec, progress: Progress) -> Results:
    if spec.out:
        RunFolder(spec.out).check_unused()
    if job.loadgen:
        loadgen.require_installed()
    table = published.read(job.published, job.benchmark.name, job.scenario) if job.published else None
    with contextlib.ExitStack() as stack:
        engine = (
            stack.enter_context(Engine(spec.engine, EngineSettings.of(spec, spec.batched), progress.say))
            if spec.engine
            else None
        )
        launch = stack.enter_context(Launch(spec, progress.say)) if spec.serve or spec.wait else None
        url, *others = [engine.url] if engine else launch.urls if launch else spec.url
        server = discover(spec, url, fixed_output=False)
        tokenizer = Tokenizer(spec.tokenizer) if spec.tokenizer else engine.tokenizer if engine else None
        whole = _load_data(job, spec, progress)
        reference = _is_reference(job, server)
        chosen = spec.api or server.url.api or server.info.api != "chat"
        api = server.info.api if chosen else prompts.default_api(job.benchmark, whole.items, reference)
        prompter = prompts.Prompter(
            job.benchmark, job.benchmark.generation_in(job.mode), api, server.info.kind, reference, tokenizer,
            wants_ids=job.loadgen and job.mode != PERFORMANCE,
        )  # fmt: skip
        command, spec = job.command(spec), dataclasses.replace(spec, api=api)
        encoder = _encoder(prompter)
        used = whole.subset(job.samples_before_rate)
        tests = _sources_of_tests(job, used)
        scorer = _scorer(job, used, tests, spec, progress)
        requests = prompter.requests(used.items)
        shown = server_rules.inspect([server, *(discover(spec, other, fixed_output=False) for other in others)])

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="infermeter-")))
        pace = rates.settle(job, launch.running(spec) if launch else spec, requests, engine, scratch, progress)
        if fewer := job.samples_at(pace.rate):
            used = whole.subset(fewer)
            requests = prompter.requests(used.items)
        settings = job.settings(len(requests), pace.rate)
        planned = trace.generate(settings)
        progress.say(rates.expectation(job, settings, planned, pace))
        setup = Setup(
            benchmark=job.name, round=job.benchmark.round, scenario=job.scenario, mode=job.mode, quick=job.quick,
            loadgen=job.loadgen, sources=list(map(_absolute, used.sources)), tests=list(map(_absolute, tests)),
            samples=len(requests), rate=pace.rate, shown=shown, declared=job.declared, search=pace.search,
            departures=_departures(job, spec, used, prompter, server.info.model), command=command,
            subset_of=len(whole.items) if len(used.items) < len(whole.items) else None,
        )  # fmt: skip
        slots = min(spec.concurrency or 2**31, local.raise_file_limit())
        driver: Native | loadgen.LoadGen
        if job.loadgen:
            driver = stack.enter_context(loadgen.LoadGen(job.benchmark, job.mode, settings, requests, encoder, slots))
            count = job.expected_queries(settings, planned)
            schedule = Schedule(Driven(driver.starts, min(slots, count) if job.scenario == OFFLINE else 1), count)
        else:
            driver = Native(settings, planned, requests)
            schedule = driver.schedule(slots)
        graded = _JudgedRun(
            _workloads(spec, setup, used, driver, requests, planned.samples),
            driver,
            judging.JudgingInputs(used.items, scorer, table),
            pace,
        )
        return execute(
            _load_spec(spec, job, pace.rate),
            progress,
            graded=graded,
            planned=schedule,
            engine=engine,
            launch=launch,
            ranked=job.mode == PERFORMANCE,
        )


def _is_reference(job: Job, server: Server) -> bool | None:
    if job.reference_model is not None:
        return job.reference_model
    named = prompts.is_reference(job.benchmark, server.info.model)
    return False if named is None and not server.endpoint.settings.dialect.takes_token_ids else named


def _load_data(job: Job, spec: WorkloadOptions, progress: Progress) -> data.Data:
    progress.say(f"Reading {', '.join(job.datasets) or 'the data from its public source'}")

    def tokenizer() -> Tokenizer:
        progress.say("Tokenizing a million rows takes some minutes. MLCommons' own file is quicker, and comparable.")
        return Tokenizer(spec.tokenizer or job.benchmark.model)

    return data.load(job.benchmark, job.mode, job.datasets, job.allow_pickle, tokenizer)


def _sources_of_tests(job: Job, used: data.Data) -> list[str]:
    """LiveCodeBench's own rows hold their tests. MLCommons' files do not."""
    if not (coding := [item for item in used.items if item.kind == "livecodebench"]):
        return []
    with_tests = [] if coding[0].ids else [source for source in used.sources if not data.is_pickle(source)]
    return list(job.livecodebench or [*with_tests, LIVECODEBENCH])


def _scorer(job: Job, used: data.Data, tests: list[str], spec: TaskOptions, progress: Progress) -> Scorer | None:
    if job.mode not in (ACCURACY, TEST07):
        return None
    scorer = Scorer(job.benchmark, used.items, tests, bool(spec.unsafe_no_sandbox))
    if scorer.missing_languages:
        progress.say(f"MBXP's programs in {', '.join(scorer.missing_languages)} cannot run here, and will be left out.")
    return scorer


def _encoder(prompter: prompts.Prompter) -> str | None:
    """What LoadGen's process turns text into token ids with."""
    if prompter.tokenizer:
        return str(prompter.tokenizer.file.resolve())
    if prompter.gets_ids or not prompter.wants_ids:
        return None
    if prompter.reference and prompter.generation.reasoning_effort:
        harmony.encoding()
        return "harmony"
    raise InfermeterError("LoadGen logs the token ids of replies, and this server returns none. Give its --tokenizer.")


def _absolute(source: str) -> str:
    return source if source.startswith("hf:") else str(Path(source).expanduser().resolve())


def _departures(job: Job, spec: ServerOptions, used: data.Data, prompter: prompts.Prompter, model: str) -> list[str]:
    benchmark, kind = job.benchmark, prompter.server_kind
    changed = ", ".join(name for name in _RULED_FIELDS if name in (spec.extra_body or {}))
    applying = {
        "this was a quick run": job.quick,
        "the server is a simulator": kind == "simulator",
        f"{model} stood in for {benchmark.model}": prompter.reference is False,
        str(used.departure): used.departure,
        f"--extra-body changed {changed}": changed,
        "decoding was greedy, not a search with 4 beams": benchmark.name == "gpt-j",
    }
    return [why for why, applies in applying.items() if applies] + prompter.departures(used.items)


def _load_spec(spec: Spec, job: Job, rate: float) -> Spec:
    """The load as a plain run would name it, for the report and the warm-up."""
    rated = rate if job.scenario in OPEN_LOOP else None
    return dataclasses.replace(spec, rate=rated, offline=job.scenario == OFFLINE, concurrency=None, duration=None)


def _workloads(
    spec: Spec, setup: Setup, used: data.Data, driver: Workload, requests: list[Request], order: Sequence[int]
) -> Workloads:
    info = WorkloadInfo(
        kind=KIND,
        prescribed=True,
        description=f"{len(requests):,} samples from {used.name}",
        sha256=used.sha256(),
        private=any(item.kind == "gpqa" for item in used.items),  # Its authors ask that it not be republished.
        sharing=Sharing(caching.sharing(Sample(0, request) for request in requests).share, sys.maxsize),
    ).note(setup)
    characters = len(used.items[0].text or "") or 4 * len(used.items[0].ids or ())
    warmup = workloads.warmup_like(spec, secrets.randbits(32), characters)
    # The rules allow no caching across queries, so each is a pass of its own.
    return Workloads(
        driver,
        warmup,
        info,
        rates.forms_of(requests),
        pass_of=lambda index: index,
        first_requests=lambda: (Sample(row, requests[row]) for row in order),
    )


@dataclass(frozen=True)
class _JudgedRun:
    workloads: Workloads
    driver: Native | loadgen.LoadGen
    inputs: judging.JudgingInputs
    pace: rates.QueryRate

    def recorder(self, log: Recorder) -> Recorder:
        return log

    def grade(self, folder: RunFolder, manifest: Manifest, say: Callable[[str], None]) -> None:
        if isinstance(self.driver, loadgen.LoadGen):
            self.driver.keep_logs(folder.path, say)
        self.pace.keep_search(folder.path)
        try:
            with _interruptible():
                judging.judge(folder, manifest, self.inputs, say)
        except KeyboardInterrupt:
            say(f"\nThe replies are kept. To score them: infermeter mlperf score {folder.path}")
            raise


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """A run only notes Ctrl-C, but scoring can take an hour."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


def score_again(
    folder: RunFolder, datasets: list[str], allow_pickle: bool, unsafe: bool, table: str | None, progress: Progress
) -> Results:
    """Judge a stored run anew. Only scoring replies needs its data."""
    manifest = folder.read_manifest()
    setup = Setup.of(manifest)
    benchmark = setup.rules
    inputs = judging.JudgingInputs(table=published.read(table, benchmark.name, setup.scenario) if table else None)
    if setup.mode in (ACCURACY, TEST07):
        name = Spec.of(manifest).tokenizer or benchmark.model
        whole = data.load(benchmark, setup.mode, datasets or setup.sources, allow_pickle, lambda: Tokenizer(name))
        used = whole.subset(setup.samples)
        if used.sha256() != manifest.workload.sha256:
            raise InfermeterError(f"{used.name} does not hold the samples that this run sent.")
        inputs = judging.JudgingInputs(used.items, Scorer(benchmark, used.items, setup.tests, unsafe))
    with folder.locked():
        return write_results(folder, manifest, grade=lambda: judging.judge(folder, manifest, inputs, progress.say))
