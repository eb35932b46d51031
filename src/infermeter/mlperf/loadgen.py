"""Lets the real LoadGen, in a child process, decide what our client sends and when."""

import asyncio
import contextlib
import importlib.util
import math
import shutil
import socket
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from time import monotonic_ns
from typing import Self

import msgspec

from infermeter.children import child, first_line, last_words, python
from infermeter.errors import InfermeterError, missing_extra
from infermeter.load.client import EpisodeClient
from infermeter.mlperf import compliance, harmony, logs
from infermeter.mlperf.rules import (
    ACCURACY,
    OFFLINE,
    PERFORMANCE,
    SINGLE_STREAM,
    TEST06,
    Benchmark,
    in_loadgen,
)
from infermeter.mlperf.trace import LoadGenSettings
from infermeter.model.episode import Client, Request, Sample
from infermeter.model.records import RequestRecord
from infermeter.wire.reply import Reply

FOLDER = "loadgen"
# A file that is there if any reply's token ids had to be made from its text.
RETOKENIZED = "retokenized"
_LONGEST_LINE = 2**30
_STARTS_PER_TURN = 8


def require_installed() -> None:
    if not importlib.util.find_spec("mlperf_loadgen"):
        raise missing_extra("mlperf", "LoadGen")


def test_settings(benchmark: Benchmark, settings: LoadGenSettings) -> dict[str, float]:
    """LoadGen's `TestSettings`. None comes from its built-in file, which has only one round's seeds."""
    limits = benchmark.scenarios[settings.scenario]
    return {
        **{f"{name}_rng_seed": seed for name, seed in settings.seeds._asdict().items()},
        "sample_concatenate_permutation": True,
        "use_token_latencies": not benchmark.assumed_tokens,
        "infer_token_latencies": bool(benchmark.assumed_tokens),
        "token_latency_scaling_factor": benchmark.assumed_tokens or 1,
        "min_duration_ms": round(settings.min_duration_s * 1000),
        "min_query_count": settings.min_queries,
        "offline_expected_qps": settings.rate,
        "server_target_qps": settings.rate,
        "server_target_latency_percentile": 0.99,
        "server_target_latency_ns": round((limits.e2e or 0) * 1e6),
        **{f"{name}_latency": round(ms * 1e6) for name, ms in limits.given().items() if name != "e2e"},
        "single_stream_expected_latency_ns": 1e9 / settings.rate,
        "single_stream_target_latency_percentile": 0.9,
    }


def user_conf(settings: LoadGenSettings) -> str:
    """The file that would give the same run through LoadGen's built-in settings."""
    scenario = in_loadgen(settings.scenario)
    target = {"target_latency": 1000 / settings.rate} if scenario == SINGLE_STREAM else {"target_qps": settings.rate}
    values = target | {"min_duration": round(settings.min_duration_s * 1000), "min_query_count": settings.min_queries}
    return "".join(f"*.{scenario}.{key} = {value}\n" for key, value in values.items())


class LoadGen:
    """One run, ready to start once entered. It is the run's workload, and `starts` is its schedule."""

    def __init__(
        self, benchmark: Benchmark, mode: str, settings: LoadGenSettings, requests: Sequence[Request],
        tokenizer: str | None, slots: int,
    ) -> None:  # fmt: skip
        self._benchmark, self._mode, self._settings = benchmark, mode, settings
        self._requests, self._tokenizer, self._slots = requests, tokenizer, slots
        self._issued: dict[int, tuple[int, int]] = {}
        self._cleanup = contextlib.ExitStack()
        self._write: Callable[[bytes], None] = lambda data: None
        self._retokenized = False

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="infermeter-")))
            self._errors = stack.enter_context(tempfile.TemporaryFile())
            self._socket, theirs = socket.socketpair()
            stack.enter_context(self._socket)
            command = python(Path(__file__).with_name("loadgen_process.py"))
            with theirs:
                stack.enter_context(child(command, "LoadGen", stdin=theirs, stdout=theirs, stderr=self._errors))
            with contextlib.suppress(OSError), self._socket.makefile("rb", buffering=0) as file:
                self._send_job()
                if first_line(file, math.inf):  # It may have a tokenizer to download.
                    self._cleanup = stack.pop_all()
                    return self
            raise InfermeterError(f"LoadGen did not start: {self._last_words()}")

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _send_job(self) -> None:
        settings = self._settings
        (self._folder / "user.conf").write_text(user_conf(settings))
        if self._mode not in (PERFORMANCE, ACCURACY):
            (self._folder / "audit.config").write_text(compliance.audit_config(self._mode, settings.min_queries))
        job = {
            "scenario": in_loadgen(settings.scenario),
            "mode": "AccuracyOnly" if self._mode == ACCURACY else "PerformanceOnly",
            "settings": test_settings(self._benchmark, settings),
            "samples": settings.samples,
            "tokenizer": None if self._mode == PERFORMANCE else self._tokenizer,
            "folder": str(self._folder),
        }
        self._socket.sendall(msgspec.json.encode(job) + b"\n")

    def _last_words(self) -> str:
        self._errors.seek(0)
        return last_words(self._errors.read())

    def keep_logs(self, run: Path, say: Callable[[str], None]) -> None:
        if complaint := self._last_words():
            say(f"LoadGen said: {complaint}")
        (run / FOLDER).mkdir()
        if self._retokenized:
            (run / FOLDER / RETOKENIZED).touch()
        for name in (logs.DETAIL, logs.SUMMARY, logs.ACCURACY_LOG, "user.conf", "audit.config"):
            if (self._folder / name).exists():
                shutil.move(self._folder / name, run / FOLDER / name)

    async def starts(self, zero_ns: int) -> AsyncIterator[tuple[int, int]]:
        reader, writer = await asyncio.open_connection(sock=self._socket.dup(), limit=_LONGEST_LINE)
        self._write = lambda data: None if writer.is_closing() else writer.write(data)
        self._room = asyncio.Semaphore(self._slots)
        index = 0
        try:
            await asyncio.sleep(max(0, zero_ns - monotonic_ns()) / 1e9)
            writer.write(b'["go"]\n')
            while (line := await reader.readline()).endswith(b"\n") and (queries := msgspec.json.decode(line)):
                due = max(0, monotonic_ns() - zero_ns)
                for query, row in queries:
                    await self._room.acquire()
                    self._issued[index] = query, row
                    yield index, due
                    index += 1
                    if len(queries) > 1 and index % _STARTS_PER_TURN == 0:
                        await asyncio.sleep(0)
        except ConnectionError:
            pass  # It has died, which its unfinished log will show.
        finally:
            writer.close()

    def sample(self, index: int) -> Sample:
        query, row = self._issued.pop(index)
        return Sample(row, self._requests[row], script=query)

    async def episode(self, sample: Sample, client: Client) -> None:
        assert isinstance(client, EpisodeClient)
        query, replies = sample.script, list[Reply]()
        times_first = self._settings.scenario != OFFLINE and not self._benchmark.assumed_tokens

        def first_chunk(reply: Reply) -> None:
            replies.append(reply)
            if times_first:
                output = reply.token_ids[:1] or (reply.reasoning + reply.text)[:1]
                self._tell("first", query, None if self._mode == PERFORMANCE else output)

        client.on_first_chunk = first_chunk
        record = await client.send(sample.request)
        self._room.release()
        if times_first and not replies:
            self._tell("first", query, None)
        # LoadGen knows no failure. It logs a reply of no tokens as an error, which then invalidates the run.
        count = (record.output_tokens or 0) if record.status == "ok" else 0
        logged = count and replies and self._mode != PERFORMANCE
        self._tell("done", query, count, self._output(replies[-1], record) if logged else None)

    def _output(self, reply: Reply, record: RequestRecord) -> list[int] | list[str]:
        if reply.token_ids:
            return reply.token_ids
        self._retokenized = True
        if self._benchmark.generation.reasoning_effort:
            return [harmony.rejoin(record.reasoning, record.text)]
        # Apart, the first chunk gives the same tokens as it did when it came.
        whole, first = record.reasoning + record.text, "".join((reply.reasoning + reply.text)[:1])
        return [first, whole.removeprefix(first)] if self._mode == TEST06 else [whole]

    def _tell(self, *message: object) -> None:
        self._write(msgspec.json.encode(message) + b"\n")
