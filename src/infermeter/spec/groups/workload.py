"""What is asked."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from infermeter.spec import values
from infermeter.spec.lengths import Lengths
from infermeter.spec.mix import MixPart, parse_mix, store_mix
from infermeter.spec.option import Option, Role, flag, option
from infermeter.spec.spans import Span
from infermeter.spec.template import Template

if TYPE_CHECKING:
    from infermeter.spec.options import Spec

# The options that only one source of prompts reads.
OF_DATASET = ("dataset", "prompt_column", "template", "vary_starts", "history", "row_models")
OF_GENERATED = ("input_tokens", "prefix_share", "prefixes")
OF_TRACE = ("trace", "trace_speed", "trace_window", "trace_block", "trace_unit")
# Of a data set, or of generated text.
OF_CONVERSATIONS = ("think_time", "turns")
_OF_PART = (*OF_DATASET, *OF_GENERATED, *OF_CONVERSATIONS, "encoding", "output_tokens")
_MOST_GENERATED_TURNS = 1000


def _encoding(value: Any) -> str:
    name = values.text(value).strip()
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(f"must name a text encoding, such as windows-1252 or shift_jis, not {value!r}") from None
    return name


def part_options() -> dict[str, Option]:
    return {entry.name: entry.metadata["option"] for entry in fields(WorkloadOptions) if entry.name in _OF_PART}


@dataclass(frozen=True, init=False, repr=False, eq=False)
class WorkloadOptions:
    dataset: str | None = option(
        values.text,
        "FILE|hf:ID",
        "Prompts or conversations in JSONL, JSON, CSV, TSV, Excel, Parquet or plain text, gzipped or not, or "
        "hf:ID[:config][:split]. Default: generated text.",
        aliases=("dataset_path", "input_file"),
        is_path=True,
        roles=[Role.AGAIN, Role.READING, Role.SOURCE],
    )
    prompt_column: str | None = option(
        values.text,
        "NAME",
        "The column that holds the prompt. Default: messages, prompt, question and the like.",
        roles=[Role.READING],
    )
    template: Template | None = option(
        Template.parse,
        "TEXT",
        "Build each prompt from columns: 'Summarise: {article}'. {{name}} gives {name}, and in a one-line "
        "template \\n is a line break.",
        store=str,
        roles=[Role.AGAIN, Role.READING, Role.ASKING],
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
    )
    row_models: bool | None = option(
        values.boolean,
        None,
        "Ask each row of the model that it names. Default: on, but not for a batch file or graded rows of one model.",
        negatable=True,
    )
    history: str | None = option(
        values.one_of("own", "recorded"),
        "own|recorded",
        "Whose replies a conversation goes on from: recorded ones give every server the same prompts, and the "
        "model's own suit its prefix cache. Default: the recorded ones, if the file has them.",
        roles=[Role.ASKING],
    )
    think_time: Span | None = option(
        Span.parse_pause, "TIME", "The pause between turns: 2s or 1s-5s. Default: as recorded, or none.", store=str
    )
    turns: int | None = option(
        values.whole(1),
        "N",
        "Generate conversations of N turns, each with --input-tokens of new text; or send at most N of a file's.",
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
        roles=[Role.AGAIN, Role.SOURCE],
    )
    trace_speed: float | None = option(
        values.positive, "FACTOR", "Replay that many times as fast. Default: 1.", roles=[Role.LOAD]
    )
    trace_window: Span | None = option(
        Span.parse_window,
        "FROM-TO",
        "Replay only this stretch of the trace's own time: 10m-20m, 10m- (from then on) or 10m (until then).",
        store=str,
    )
    trace_block: int | None = option(values.whole(8), "N", "The tokens that each of hash_ids stands for. Default: 512.")
    trace_unit: str | None = option(
        values.one_of("s", "ms", "us", "ns"),
        "UNIT",
        "Of the trace's timestamps: s, ms, us or ns. Default: its heading's, or its format's.",
    )
    input_tokens: Lengths | None = option(
        Lengths.parse,
        "LENGTH",
        "Length of generated prompts, before any chat template: 512, 4k, 100-1000, normal:MEAN,SD or "
        "lognormal:MEDIAN,SIGMA. Default: 256.",
        aliases=("isl", "input_len"),
        store=str,
        roles=[Role.SOURCE],
    )
    batch_size: int | None = option(
        values.whole(1, 10_000),
        "N",
        "Texts in each embeddings request (default: 1), or documents in each rerank request (default: 10).",
    )
    prefix_share: float | None = option(
        values.share,
        "SHARE",
        "Start each generated prompt with a shared prefix of this share of its length: 80%.",
    )
    prefixes: int | None = option(
        values.whole(1, 10**6), "N", "How many different shared prefixes there are. Each request draws one. Default: 1."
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
        roles=[Role.ASKING],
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
        roles=[Role.ASKING],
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


def spec_of(part: MixPart, spec: "Spec") -> "Spec":
    """The run as it would be with this part alone."""
    return replace(spec, mix=None, **part.options)


def conflicts(spec: "Spec") -> dict[str, object]:
    def given(*names: str) -> list[str]:
        return [flag(name) for name in names if getattr(spec, name) is not None and getattr(spec, name) is not False]

    not_for_tasks = given(
        "replay", "trace", "mix", "prefix_share", "token_ids", "vary_starts", "history", *OF_CONVERSATIONS
    )
    not_for_tasks += [] if spec.grader else given("row_models")
    not_replayed = given(
        "dataset", "trace", "mix", "token_ids", "output_tokens", "temperature", *OF_GENERATED, *OF_CONVERSATIONS
    )
    generated_turns = 0 if spec.dataset else spec.turns or 1
    of_writing = given("trace", "mix", "token_ids", "output_tokens", "ignore_eos", "temperature", "reasoning_effort")
    replaced = sorted({"input", "query", "documents", "texts"} & set(spec.extra_body or ()))
    return {
        "--batch-size needs --api embeddings or --api rerank.": spec.batch_size and not spec.batched,
        f"The {spec.batched} route writes no text, so there is nothing to grade.": spec.batched and spec.graded,
        **{
            f"{name} does not apply to the {spec.batched} route.": spec.batched
            for name in (*of_writing, *given("draft", "mmproj", *OF_CONVERSATIONS))
        },
        **{f"--extra-body cannot set '{name}': give a --dataset.": spec.batched for name in replaced},
        "--input-tokens sets the length of generated prompts; a --dataset is sent as it is stored.": (
            spec.dataset and spec.input_tokens
        ),
        **{f"{name} does not apply to a graded task.": spec.graded for name in not_for_tasks},
        **{
            f"{name} cannot be used with --replay, which sends what was recorded.": spec.replay for name in not_replayed
        },
        **{
            f"{name} belongs in a part of the mix.": spec.mix
            for name in given(*OF_DATASET, *OF_GENERATED, *OF_CONVERSATIONS)
        },
        **{f"{name} cannot be used with a mix.": spec.mix for name in given("trace", "token_ids")},
        **{
            f"{name} cannot be used with --trace.": spec.trace
            for name in given("dataset", *OF_GENERATED, *OF_CONVERSATIONS)
        },
        **{f"{name} is for generated prompts, not a --dataset.": spec.dataset for name in given(*OF_GENERATED)},
        **{f"{name} needs --dataset.": not (spec.dataset or spec.graded) for name in given(*OF_DATASET)},
        "--think-time needs --dataset, or --turns.": spec.think_time and not (spec.dataset or spec.turns),
        f"--turns can generate at most {_MOST_GENERATED_TURNS:,}.": generated_turns > _MOST_GENERATED_TURNS,
        "--turns needs chat messages, so it cannot be used with --token-ids.": generated_turns > 1 and spec.token_ids,
        "--cancel does not apply to --replay.": spec.replay and spec.cancel,
        **{f"{name} needs --trace.": not spec.trace for name in given(*OF_TRACE)},
        "--token-ids is for generated prompts; a --dataset is sent as it is stored.": spec.dataset and spec.token_ids,
        "--token-ids needs --tokenizer.": spec.token_ids and not (spec.tokenizer or spec.engine),
        "Give --prompt-column or --template, not both.": spec.prompt_column and spec.template,
        "--prefixes needs --prefix-share.": spec.prefixes and spec.prefix_share is None,
        **{
            f"In the mix's part '{part.name}': {message}": applies
            for part in spec.mix or ()
            for message, applies in conflicts(spec_of(part, spec)).items()
        },
    }
