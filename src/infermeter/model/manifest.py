"""What a run was: its options, its server, its data and the machine that measured it."""

import ipaddress
from typing import Literal, Self
from urllib.parse import urlsplit

import msgspec

from infermeter.model.cache_check import CacheCheck
from infermeter.model.prices import Tariff

FORMAT_VERSION = 1
# The kinds of workload whose prompts may be the same in another run.
_SENT_AS_STORED = ("task", "dataset", "agent", "recording", "mlperf")

# "enough": whoever started the run had seen what it needed. "damaged": however it ended, its log was not whole.
StopReason = Literal[
    "finished", "enough", "budget", "signal", "killed", "disk", "rejected", "server_gone", "worker_lost", "damaged"
]


class ColdStart(msgspec.Struct, omit_defaults=True):
    """From the start of a server's command: until it took a request that it answered, and until the first token."""

    ready_s: float
    first_token_s: float | None = None


class EngineInfo(msgspec.Struct, kw_only=True, omit_defaults=True):
    """How the embedded engine was set up."""

    # The version of the package.
    xllamacpp: str
    file: str
    weights: str
    slots: int
    context: int
    threads: int
    mmproj: str | None = None
    draft: str | None = None
    draft_tokens: int | None = None


class SystemInfo(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The client's machine. Of another tool's, nothing is known."""

    os: str | None = None
    cpu: str | None = None
    cores: int | None = None
    memory_bytes: int | None = None
    python: str | None = None


class ServerInfo(msgspec.Struct, kw_only=True, omit_defaults=True):
    url: str
    model: str
    api: str
    # The server's software where it shows: vllm, llama.cpp, simulator and so on.
    kind: str | None = None
    # What its list of models says of this one's build.
    listed: dict[str, str] = {}
    engine: EngineInfo | None = None
    # What --serve ran, without its secrets. It is only ever shown, which is why it is not among the stored options.
    command: str | None = None
    cold_start: ColdStart | None = None

    @property
    def is_simulator(self) -> bool:
        return self.kind == "simulator"

    @property
    def is_on_loopback(self) -> bool:
        """The client's machine is then the server's too."""
        host = urlsplit(self.url).hostname or ""
        try:
            return host == "localhost" or ipaddress.ip_address(host).is_loopback
        except ValueError:
            return False


class Sharing(msgspec.Struct):
    """The share of the first `episodes`' opening prompts that an earlier one of the same pass began with."""

    share: float
    episodes: int
    # What is not in that, of a start that they all have. Like any system prompt, a server in use would hold it.
    common_share: float = 0


class Unmatched(msgspec.Struct):
    """Outcomes and episodes that did not find each other: how many, and the first few."""

    outcomes: int
    outcome_names: list[str]
    episodes: int
    episode_names: list[str]
    # Of all the outcomes, as the harness counts.
    total: int
    passed: int
    # The calls that matched nothing, and count with the task during which they were made.
    extra_calls: list[str] = []


class Details(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A workload's `details`, but for those that only a graded run or MLPerf reads."""

    # What an episode is called, and whose replies a conversation goes on from.
    unit: str = "request"
    history: str | None = None
    shared_share: float | None = None
    parts: dict[str, "PartInfo"] = {}
    batched: str | None = None
    # Of a file.
    column: str | None = None
    skipped_rows: int = 0
    rows_without_limit: int = 0
    models_ignored: bool = False
    exact_text: bool = False
    # Of a trace.
    format: str | None = None
    blocks: int = 0
    reused_blocks: int = 0
    # The prompt at which a run of a study began, in a folder that has no `probe` mark.
    spread_from: int | None = None
    # Of a graded run, as in `TaskDetails`.
    task: str | None = None
    source: str | None = None
    questions: int = 0
    available: int = 0
    questions_sha256: str = ""
    hidden: bool = False
    answers_only: bool = False
    # What repeats a run that `infermeter run` did not make.
    command: str = ""
    # Of recorded calls.
    guessed_share: float = 0
    inferred_episodes: int = 0
    unmatched: Unmatched | None = None


class WorkloadInfo(msgspec.Struct, kw_only=True, omit_defaults=True):
    kind: str
    # In a few words, for people: "prompts from chat.jsonl".
    description: str = ""
    # The episodes in one pass, if the workload has an end, and the hash of its data.
    rows: int | None = None
    sha256: str | None = None
    # Whether replies are meant to have exactly their asked length, which is otherwise only a limit.
    fixed_output: bool = False
    # For generated text: whether the lengths were checked with a tokenizer.
    exact_lengths: bool = False
    # Whether prompts share prefixes on purpose, as in a conversation.
    expects_cache: bool = False
    sharing: Sharing | None = None
    # What kept each pass over stored prompts from the caches of other passes and runs, if anything did.
    kept_fresh_by: Literal["salt", "opening"] | None = None
    # Whether the questions were asked in a seeded random order.
    shuffled: bool = False
    # Whether it is one probe of a search, which rules out chance over all of them together.
    probe: bool = False
    # Whether prompts and replies must stay out of the report.
    private: bool = False
    # Whether outside rules set the run's length and its replies' limits, and hold it valid only in one piece.
    prescribed: bool = False
    # What made the calls, if it was the user's own program.
    driven_by: Literal["agent", "harness"] | None = None
    # As stored. They are written with `note`, and read with `about` or the struct of one kind of workload.
    details: dict[str, object] = {}

    @property
    def about(self) -> Details:
        return msgspec.convert(self.details, Details)

    def note(self, *details: msgspec.Struct) -> Self:
        """Adds the fields that they have set."""
        for some in details:
            self.details = self.details | msgspec.to_builtins(some)
        return self


class PartInfo(WorkloadInfo, kw_only=True, omit_defaults=True):
    """A workload of a mix."""

    share: float


class TokenCounts(msgspec.Struct):
    input_tokens: int
    output_tokens: int


class Loss(msgspec.Struct):
    # "ended" or "fell silent", and when that was noticed, if it was during the measured load.
    how: str
    at_s: float | None


class WorkerInfo(msgspec.Struct, kw_only=True, omit_defaults=True):
    # The number of its Ray node.
    node: int | None = None
    # How far its wall clock was ahead of ours, and by how much its start may have missed the others'.
    wall_ahead_ns: int = 0
    clock_error_ns: int = 0
    loss: Loss | None = None


class Outcome(msgspec.Struct, kw_only=True, omit_defaults=True):
    stopped: StopReason
    # More than one if the run was resumed.
    stretches: int = 1
    clock_steps: int = 0
    # Those of the last stretch, unless the run's own process sent the load.
    workers: list[WorkerInfo] = []
    # The wall-clock time that the records count from, for lining up the logs of other instruments.
    zero_unix_ns: int | None = None
    # The most requests that an offline run kept in flight, if that was fewer than all of them.
    offline_limit: int | None = None
    # What the embedded engine's own /metrics counted, warm-up included.
    engine_counts: TokenCounts | None = None
    # Where graded prompts or an agent's went as they are to a server that counts no cache hits.
    cache_checks: list[CacheCheck] = []
    # What counts against --max-cost, in all stretches: the bills, and the most that those with no usage may come to.
    budget_used_usd: float | None = None
    # How much of a damaged log is known to be unreadable or missing, and how much of it was read.
    lost_log_bytes: int = 0
    sound_log_bytes: int = 0

    @property
    def in_one_piece(self) -> bool:
        return self.stretches == 1 and self.stopped != "damaged"


class Manifest(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    infermeter_version: str
    run_id: str
    created: str
    spec: dict[str, object]
    server: ServerInfo
    # Those that shared the load with it.
    other_servers: list[ServerInfo] = []
    workload: WorkloadInfo
    system: SystemInfo
    tariff: Tariff | None = None
    # Written when the load ends. A run that was killed has none.
    outcome: Outcome = msgspec.field(default_factory=lambda: Outcome(stopped="killed"))

    @property
    def servers(self) -> list[ServerInfo]:
        return [self.server, *self.other_servers]

    def may_repeat(self, earlier: "Manifest") -> bool:
        """Whether its server may have had its prompts from that run: neither kept them apart from the other's."""
        ours, theirs = self.workload, earlier.workload
        if ours.kind not in _SENT_AS_STORED or ours.kept_fresh_by or theirs.kept_fresh_by:
            return False
        same_task = (ours.about.task and ours.about.task == theirs.about.task) or ours.kind == theirs.kind == "mlperf"
        same_server = {each.url for each in self.servers} & {each.url for each in earlier.servers}
        follows = self.run_id != earlier.run_id and self.created >= earlier.created
        return bool(follows and same_server and (same_task or ours.sha256 == theirs.sha256))
