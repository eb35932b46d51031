"""What is asked."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from infermeter.spec import values
from infermeter.spec.lengths import Lengths
from infermeter.spec.mix import MixPart, parse_mix, store_mix
from infermeter.spec.option import Option, Options, Role, option
from infermeter.spec.spans import Span
from infermeter.spec.template import Template


def _encoding(value: Any) -> str:
    name = values.text(value).strip()
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(f"must name a text encoding, such as windows-1252 or shift_jis, not {value!r}") from None
    return name


def part_options() -> dict[str, Option]:
    names = WorkloadOptions.with_role(Role.DATASET, Role.GENERATED, Role.CONVERSATION)
    return {name: WorkloadOptions.table()[name] for name in (*names, "encoding", "output_tokens")}


@dataclass(frozen=True, init=False, repr=False, eq=False)
class WorkloadOptions(Options):
    dataset: str | None = option(
        values.text,
        "FILE|hf:ID",
        "Prompts or conversations in JSONL, JSON, CSV, TSV, Excel, Parquet or plain text, gzipped or not, or "
        "hf:ID[:config][:split]. Default: generated text.",
        aliases=("dataset_path", "input_file"),
        is_path=True,
        roles=[Role.AGAIN, Role.READING, Role.SOURCE, Role.DATASET],
    )
    prompt_column: str | None = option(
        values.text,
        "NAME",
        "The column that holds the prompt. Default: messages, prompt, question and the like.",
        roles=[Role.READING, Role.DATASET],
    )
    template: Template | None = option(
        Template.parse,
        "TEXT",
        "Build each prompt from columns: 'Summarise: {article}'. {{name}} gives {name}, and in a one-line "
        "template \\n is a line break.",
        store=str,
        roles=[Role.AGAIN, Role.READING, Role.ASKING, Role.DATASET],
    )
    encoding: str | None = option(
        _encoding,
        "NAME",
        "Of a file without a byte-order mark, such as windows-1252. Default: UTF-8.",
        roles=[Role.SAME_WORK, Role.READING],
    )
    vary_starts: bool | None = option(
        values.boolean,
        None,
        "On: no two prompts of a data set start alike. Off: the exact text, and no cache_salt. "
        "Default: one fresh salt or opening for each pass.",
        negatable=True,
        roles=[Role.DATASET],
    )
    row_models: bool | None = option(
        values.boolean,
        None,
        "Ask each row of the model that it names. Default: on, but not for a batch file or graded rows of one model.",
        negatable=True,
        roles=[Role.DATASET],
    )
    history: str | None = option(
        values.one_of("own", "recorded"),
        "own|recorded",
        "Whose replies a conversation goes on from: recorded ones give every server the same prompts, and the "
        "model's own suit its prefix cache. Default: the recorded ones, if the file has them.",
        roles=[Role.ASKING, Role.DATASET],
    )
    think_time: Span | None = option(
        Span.parse_pause,
        "TIME",
        "The pause between turns: 2s or 1s-5s. Default: as recorded, or none.",
        store=str,
        roles=[Role.CONVERSATION],
    )
    turns: int | None = option(
        values.whole(1),
        "N",
        "Generate conversations of N turns, each with --input-tokens of new text; or send at most N of a file's.",
        roles=[Role.CONVERSATION],
    )
    replay: str | None = option(
        values.text,
        "RUN",
        "Send the episodes of a run of `record` or --agent again, as load.",
        is_path=True,
        roles=[Role.AGAIN, Role.SOURCE],
    )
    trace: str | None = option(
        values.text,
        "FILE",
        "Replay a Mooncake, Azure or BurstGPT trace at its own times, or the sessions of a coding agent's trace.",
        is_path=True,
        roles=[Role.AGAIN, Role.SOURCE, Role.TRACE],
    )
    trace_speed: float | None = option(
        values.positive, "FACTOR", "Replay that many times as fast. Default: 1.", roles=[Role.LOAD, Role.TRACE]
    )
    trace_window: Span | None = option(
        Span.parse_window,
        "FROM-TO",
        "Replay only this stretch of the trace's own time: 10m-20m, 10m- (from then on) or 10m (until then).",
        store=str,
        roles=[Role.TRACE],
    )
    trace_block: int | None = option(
        values.whole(8), "N", "The tokens that each of hash_ids stands for. Default: 512.", roles=[Role.TRACE]
    )
    trace_unit: str | None = option(
        values.one_of("s", "ms", "us", "ns"),
        "UNIT",
        "Of the trace's timestamps: s, ms, us or ns. Default: its heading's, or its format's.",
        roles=[Role.TRACE],
    )
    input_tokens: Lengths | None = option(
        Lengths.parse,
        "LENGTH",
        "Length of generated prompts, before any chat template: 512, 4k, 100-1000, normal:MEAN,SD or "
        "lognormal:MEDIAN,SIGMA. Default: 256.",
        aliases=("isl", "input_len"),
        store=str,
        roles=[Role.SOURCE, Role.GENERATED, Role.SWEPT],
    )
    batch_size: int | None = option(
        values.whole(1, 10_000),
        "N",
        "Texts in each embeddings request (default: 1), or documents in each rerank request (default: 10).",
        roles=[Role.SWEPT],
    )
    prefix_share: float | None = option(
        values.share,
        "SHARE",
        "Start each generated prompt with a shared prefix of this share of its length: 80%.",
        roles=[Role.GENERATED],
    )
    prefixes: int | None = option(
        values.whole(1, 10**6),
        "N",
        "How many different shared prefixes there are. Each request draws one. Default: 1.",
        roles=[Role.GENERATED],
    )
    token_ids: bool | None = option(
        values.boolean,
        None,
        "Send generated prompts as token ids, on the completions route, with no template or BOS token. Needs a "
        "tokenizer.",
    )
    mix: tuple[MixPart, ...] | None = option(
        lambda value: parse_mix(value, part_options()),
        "JSON",
        "Several workloads at once, each with a name, a weight and its own options. Easiest in a YAML spec.",
        store=lambda parts: store_mix(parts, part_options()),
        roles=[Role.SOURCE],
    )
    output_tokens: Lengths | None = option(
        Lengths.parse,
        "LENGTH",
        "Reply length, in the forms of --input-tokens. Default: 128; with a file, each row's own, or no limit.",
        aliases=("osl", "output_len", "max_tokens"),
        store=str,
        roles=[Role.ASKING, Role.SWEPT],
    )
    ignore_eos: bool | None = option(
        values.boolean,
        None,
        "Have the server write the full length. Default: on for generated text and traces, on servers known to "
        "take it.",
        negatable=True,
        roles=[Role.SYSTEM],
    )
    temperature: float | None = option(
        values.non_negative,
        "T",
        "Sampling temperature. Default: the server's; for a graded task 0, unless it has --repeats or "
        "--reasoning-effort.",
        roles=[Role.ASKING, Role.SWEPT],
    )
    tokenizer: str | None = option(
        values.text,
        "NAME",
        "A hub id, folder or tokenizer.json: makes generated lengths exact, and counts tokens "
        "when the server does not.",
        is_path=True,
        roles=[Role.SAME_WORK, Role.AGAIN],
    )
    seed: int = option(
        values.whole(0, 2**32 - 1), "N", "Fixes arrival times, lengths and text. Default: 0.", 0, roles=[Role.SAME_WORK]
    )
    salt: int | None = option(
        values.whole(0, 2**32 - 1),
        "N",
        "Fixes how generated prompts start. Default: new in every run, so that no cache has seen them.",
        roles=[Role.SAME_WORK],
    )


OF_DATASET, OF_GENERATED, OF_TRACE, OF_CONVERSATIONS = map(
    WorkloadOptions.with_role, (Role.DATASET, Role.GENERATED, Role.TRACE, Role.CONVERSATION)
)
_Workload = TypeVar("_Workload", bound=WorkloadOptions)


def spec_of(part: MixPart, spec: _Workload) -> _Workload:
    """The run as it would be with this part alone."""
    return replace(spec, mix=None, **part.options)
