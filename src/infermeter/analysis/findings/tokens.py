"""Findings about token counts and lengths."""

import msgspec
import numpy as np

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Columns
from infermeter.model import metrics
from infermeter.model.finding import OF_WORK, Doubt, Finding, counted
from infermeter.wire.constraints import has_grammar

_COUNT_ADVICE = "Have the server report usage, or give --tokenizer."
_TEMPLATE_TOKENS = 100
# What a server may add to each input of a batch: its markers, and a generated query.
_ADDED_TO_AN_INPUT = 24
OF_PACE = [metrics.TPOT.name, metrics.PER_USER.name]
NOTABLE_WITHOUT_TPOT = 0.1
# Under this share of the work that was asked for, the run says nothing about that work.
EQUAL_WORK = 0.9
_MOST_CHARACTERS_A_TOKEN, _FEWEST_BYTES_A_TOKEN = 10, 2
_NOTABLE_CUT = 0.01
# Of the server's count, the least that a tokenizer or the chunks give, and that it gives of an estimated prompt.
_LEAST_RECOUNT, _LEAST_OF_ESTIMATE = 2 / 3, 0.75
# No server has a smaller context.
LEAST_CONTEXT = 256
_MANY_TEXTS = 4


def share_without_tpot(columns: Columns) -> float:
    """Of the streamed replies that are long enough to have one."""
    long = columns.ok & ~np.isnan(columns["ttft_ms"]) & ~(columns["output_tokens"] - columns.hidden_tokens < 3)
    return float(np.isnan(columns["tpot_ms"][long]).mean()) if long.any() else 0.0


def _from_chunks(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    by_chunks = columns.where("token_source", "chunks")
    # Replies that we cut off have no usage. That matters if they weigh in the rate and a chunk may not be one token.
    weighty = columns["chunks"][columns.cancelled & by_chunks].sum() > 0.01 * columns["chunks"].sum()
    doubtful = weighty and (columns.tokens_per_chunk or np.inf) > 1.1
    if not (replies := int((by_chunks & (columns.ok | (columns.cancelled & doubtful))).sum())):
        return None
    message = f"Tokens were counted from chunks in {counted(replies, 'reply', 'replies')}."
    if not doubtful and not columns.miscounted[columns.ok].any():
        message += " Each had as many as its limit, so a chunk is a token."
        return Finding("tokens_from_chunks", "info", message, _COUNT_ADVICE, {"replies": replies})
    message += " If a chunk holds several tokens, tokens/s is too low and TPOT too high."
    return Finding("tokens_from_chunks", "warning", message, _COUNT_ADVICE, {"replies": replies})


def _unknown(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    if analysis.manifest.server.api == "transcriptions":
        return None  # Its speed is counted in seconds of audio.
    if columns.is_batched and (replies := int(np.isnan(columns["input_tokens"][columns.ok]).sum())):
        message = f"{counted(replies, 'reply', 'replies')} came with no token count, so input tokens/s is unknown."
        return Finding("tokens_unknown", "info", message, "Go by inputs/s.", {"replies": replies})
    if not (replies := int(np.isnan(columns["output_tokens"][columns.ok]).sum())):
        return None
    message = (
        f"{counted(replies, 'reply', 'replies')} came with no token count, and whole or with several tokens a chunk, "
        "so tokens/s and TPOT are unknown there."
    )
    finding = Finding("tokens_unknown", "warning", message, _COUNT_ADVICE, {"replies": replies})
    if replies > NOTABLE_WITHOUT_TPOT * columns.outcomes.ok:
        finding.doubt = Doubt(OF_PACE, "the server did not count its tokens")
    return finding


def _unsent(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    replies = int((columns.ok & (columns["chunks"] > 1) & (columns.evaluate(metrics.counts_unsent_tokens) > 0)).sum())
    if replies <= NOTABLE_WITHOUT_TPOT * columns.outcomes.ok:
        return None
    return Finding(
        "tokens_not_sent",
        "warning",
        f"In {counted(replies, 'reply', 'replies')} the server counted far more tokens than the text holds, as for "
        "reasoning that it neither sends nor itemises. TPOT is left out there.",
        "Have the server report reasoning_tokens, or limit e2e instead.",
        {"replies": replies},
        Doubt(OF_PACE, "the count has tokens that were never sent"),
    )


def _output_length(analysis: Analysis) -> Finding | None:
    columns, spec = analysis.columns, analysis.spec
    asked, got = columns["requested_output_tokens"], columns["output_tokens"]
    # Where nothing counts the tokens, a text can still be too short to hold them.
    most = columns["output_bytes"] / _FEWEST_BYTES_A_TOKEN
    is_bound = np.isnan(got) & (most < EQUAL_WORK * asked)
    got, about = np.where(is_bound, most, got), "at most " * bool(is_bound.any())
    compared = columns.ok & ~np.isnan(asked - got)
    # Counting again with a tokenizer, or by chunks, does not give quite the server's number.
    by_server = columns.where("token_source", "usage") | columns.where("token_source", "token_ids")
    slack = np.where(by_server, 1, 2 + 0.1 * asked)
    at_a_limit = columns.where("finish_reason", "length")
    # A reply that says it met a limit is believed to have met ours, unless it is too short for a miscount.
    at_its_own = at_a_limit & (by_server | is_bound | (got < _LEAST_RECOUNT * asked))
    short = int((compared & (got < asked - slack) & (at_its_own | ~at_a_limit)).sum())
    long = int((compared & (got > asked + slack)).sum())
    workload = analysis.manifest.workload
    only_a_limit = workload.kind == "task" or workload.prescribed or workload.driven_by
    is_fixed = not only_a_limit and bool(workload.fixed_output or spec.ignore_eos)
    # Where the length is only a limit, a reply may end by itself, but not at a lower limit of the server's.
    owed = np.where(compared & (is_fixed | at_its_own), asked, got)
    is_unequal = got[compared].sum() < EQUAL_WORK * owed[compared].sum() and short > 0
    # A cap of the server's cuts only the longest replies, which are those that a percentile judges.
    capped = compared & by_server & (got < owed - slack) & (got == got[compared].max(initial=0))
    is_unequal |= capped.sum() > max(2, _NOTABLE_CUT * compared.sum())
    if not (long or is_unequal) and (only_a_limit or short <= 0.01 * compared.sum()):
        return None
    means = {"asked": float(asked[compared].mean()), "got": float(got[compared].mean())}
    message = (
        f"The output length was not honoured: {long or short:,} of {counted(compared.sum(), 'reply', 'replies')} "
        f"{'ran past' if long else 'stopped short of'} it "
        f"(mean {about}{means['got']:,.0f} tokens, asked {means['asked']:,.0f})."
    )
    if long:
        next_step = "The server may want another name for the limit: try --extra-body '{\"max_completion_tokens\": N}'."
    elif workload.prescribed:
        next_step = "Raise the server's own limit or its context: the benchmark's rules set the length."
    elif spec.ignore_eos or (is_unequal and not is_fixed):
        next_step = "Raise the server's own limit or its context, or lower --output-tokens to what it writes."
    elif (analysis.manifest.server.kind, analysis.manifest.server.api) == ("sglang", "responses"):
        next_step = "SGLang's responses route cannot fix a reply's length. Use --api chat."
    elif has_grammar(spec.extra_body or {}):
        next_step = "A reply ends with its schema or grammar. Lower --output-tokens to what that holds."
    else:
        next_step = "For replies of a fixed length, add --ignore-eos if the server takes it, or lower --output-tokens."
    evidence = {"short": short, "long": long, **means}
    finding = Finding("output_length", "warning" if long or is_unequal else "info", message, next_step, evidence)
    if is_unequal:
        finding.doubt = Doubt(
            OF_WORK, f"the server wrote {about}{means['got']:,.0f} of the {means['asked']:,.0f} tokens asked for"
        )
    return finding


def _input_length(analysis: Analysis) -> Finding | None:
    columns, manifest = analysis.columns, analysis.manifest
    compared = columns.ok & ~np.isnan(columns["requested_input_tokens"] - columns["input_tokens"])
    if compared.any():
        meant = float(columns["requested_input_tokens"][compared].mean())
        got = float(columns["input_tokens"][compared].mean())
        counts, asked = columns["input_tokens"][compared], columns["requested_input_tokens"][compared]
        at_top = asked[counts == counts.max()]
        capped = int((at_top > 1.1 * at_top.min() + 2).sum()) if counts.max() >= LEAST_CONTEXT else 0
        is_capped = capped > max(2, _NOTABLE_CUT * len(counts))
        added = _TEMPLATE_TOKENS + _ADDED_TO_AN_INPUT * np.nan_to_num(columns["inputs"][compared]).mean()
        if is_capped or not 0.9 * meant - 2 <= got <= 1.1 * meant + added:
            # Without the model's tokenizer, the length that was meant is an estimate.
            # But no tokenizer makes exactly as many tokens of so many different texts.
            texts = len(np.unique(columns["prompt_characters"][compared]))
            is_sure = manifest.workload.exact_lengths or (texts >= _MANY_TEXTS and not np.ptp(counts))
            is_cut = is_capped or was_cut(got, meant, is_sure=is_sure)
            return Finding(
                "input_length",
                "warning",
                f"The server counted {got:,.0f} input tokens a request, where {meant:,.0f} were meant.",
                "Give the model's own --tokenizer, and check that the server neither cuts nor adds to prompts.",
                {"asked": meant, "got": got},
                Doubt(OF_WORK, f"the server read {got:,.0f} of {meant:,.0f} input tokens") if is_cut else msgspec.UNSET,
            )
    if cut := _cut_prompts(columns):
        return Finding(
            "input_length",
            "warning",
            f"The server seems to have cut {counted(cut, 'prompt')}: it counted too few tokens for their text.",
            "Raise the server's context, or send shorter prompts.",
            {"cut": cut},
            Doubt(OF_WORK, "the server cut prompts") if cut > 0.01 * columns.outcomes.ok else msgspec.UNSET,
        )
    generated = manifest.workload.kind in ("generated", "trace")
    if generated and analysis.spec.tokenizer and not manifest.workload.exact_lengths:
        message = "Generated prompts could not be made exactly as long as asked with this tokenizer."
        return Finding("input_length", "info", message, "Use the server's count, input_tokens.")
    return None


def was_cut(got: float, meant: float, *, is_sure: bool) -> bool:
    """Whether the server counted too few tokens of a prompt, whose length we know or only estimate."""
    return got < (EQUAL_WORK if is_sure else _LEAST_OF_ESTIMATE) * meant - 2


def _cut_prompts(columns: Columns) -> int:
    """Those with more text than their count could be of, or with the same top count as a far shorter one."""
    counts, sizes = columns["input_tokens"], columns["prompt_characters"]
    cut = columns.ok & (sizes > _MOST_CHARACTERS_A_TOKEN * counts + 200)
    most = columns.of_ok("input_tokens").max(initial=0)
    if most >= LEAST_CONTEXT and (at_top := columns.ok & (counts == most) & (sizes > 0)).sum() >= 3:
        cut |= at_top & (sizes > max(1.3 * sizes[at_top].min(), 5 * most))
    return int(cut.sum())


def _hidden_reasoning(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    if not (hidden := int(columns.hidden_tokens[columns.ok].sum())):
        return None
    return Finding(
        "hidden_reasoning",
        "info",
        f"The server counted {hidden:,} reasoning tokens that it did not send. The first answer includes the time "
        "they took, and TPOT is over the answer's tokens.",
        "Compare with other servers on first answer or e2e, not on TTFT.",
        {"tokens": hidden},
    )


def _engine_counts(analysis: Analysis) -> Finding | None:
    columns, manifest = analysis.columns, analysis.manifest
    theirs = manifest.outcome.engine_counts
    if not theirs or not columns.ok.all() or analysis.spec.warmup:
        return None
    ours = int(np.nansum(columns["input_tokens"])), int(np.nansum(columns["output_tokens"]))
    if ours == (theirs.input_tokens, theirs.output_tokens):
        return None
    message = (
        f"The replies add up to {ours[0]:,} input and {ours[1]:,} output tokens, but the engine's /metrics "
        f"counted {theirs.input_tokens:,} and {theirs.output_tokens:,}."
    )
    return Finding("engine_counts", "warning", message, "Check that nothing else was using the engine.")


CHECKS = (_from_chunks, _unknown, _unsent, _output_length, _input_length, _hidden_reasoning, _engine_counts)
