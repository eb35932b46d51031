"""Options that need or exclude each other. Each function maps a message to whether it applies."""

import re

from infermeter.model import metrics
from infermeter.spec.groups.agent import GENERATED, ONE_REPLY, AgentOptions, is_agent_task
from infermeter.spec.groups.engine import EngineOptions
from infermeter.spec.groups.suite import DEVICE, LONG_CONTEXT, STRESSED
from infermeter.spec.groups.task import CUSTOM_TASK, TaskOptions
from infermeter.spec.groups.workload import OF_CONVERSATIONS, OF_DATASET, OF_GENERATED, OF_TRACE, spec_of
from infermeter.spec.option import Role, flag
from infermeter.spec.parts import RunOptions
from infermeter.spec.prices import RUNNING_PRICES, TOKEN_PRICES

_MOST_GENERATED_TURNS = 1000
_OF_ANY_AGENT = ("agent", "episode_timeout")
_OF_QUESTIONS = ("shots", "pass_mark", "judge_url", "template", "prompt_column")


def first_conflict(spec: RunOptions) -> str | None:
    checks = (_of_server, _of_engine, _of_workload, _of_task, _of_suite, _of_agent, _of_load, _of_limits, _of_observing)
    return next((message for check in checks for message, applies in check(spec).items() if applies), None)


def _of_server(spec: RunOptions) -> dict[str, object]:
    body, has_port = spec.extra_body or {}, any("{port}" in url for url in spec.url)
    return {
        "Name a server with --url URL, one to start with --serve COMMAND, or a model with --engine MODEL.": not (
            spec.url or spec.engine or spec.serve
        ),
        "--serve and --wait do not apply to --engine.": spec.engine and (spec.serve or spec.wait),
        "--serve needs {port} where its command takes the port, or else the server's --url.": (
            spec.serve and not spec.serve.takes_port and (not spec.url or has_port)
        ),
        "{port} in --url is the port that --serve is given, and there is no --serve.": has_port and not spec.serve,
        "--proxy does not apply to --serve without --url.": spec.proxy and spec.serve and not spec.url,
        "Give --url or --engine, not both.": spec.url and spec.engine,
        "--extra-body cannot set 'stream': use --stream or --no-stream.": "stream" in body,
        "--extra-body cannot set 'model': use --model.": body.get("model") is not None,
        "--client-key needs --client-cert.": spec.client_key and not spec.client_cert,
        "--proxy does not apply to --engine, which is on this machine.": spec.proxy and spec.engine,
        "--extra-body cannot set 'n' above 1: TPOT needs one reply in a stream.": body.get("n") not in (None, 1),
    }


def _of_engine(spec: RunOptions) -> dict[str, object]:
    without_engine: dict[str, object] = {
        f"{flag(name)} sets up --engine, which is not given.": getattr(spec, name) and not spec.engine
        for name in EngineOptions.table()
    }
    return without_engine | {
        "--draft-tokens sets up --draft, which is not given.": spec.draft_tokens and not spec.draft
    }


def _of_workload(spec: RunOptions) -> dict[str, object]:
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
            for message, applies in _of_workload(spec_of(part, spec)).items()
        },
    }


def _of_task(spec: RunOptions) -> dict[str, object]:
    is_custom = spec.task in (None, CUSTOM_TASK)
    repeats = spec.repeats or 1
    without_task: dict[str, object] = {
        f"{flag(name)} needs a graded task: give --task NAME, or --dataset FILE and --grader NAME.": (
            getattr(spec, name) and not spec.graded and not (spec.agent and name in ("subset", "repeats", "hidden"))
        )
        for name in TaskOptions.table()
        if name != "unsafe_no_sandbox"  # The MLPerf benchmarks take it too.
    }
    only_own: dict[str, object] = {
        f"{flag(name)} is for your own task; --task {spec.task} has its own rules.": getattr(spec, name)
        and not is_custom
        for name in ("grader", "check", "answer_column", "rubric", "prompt_column", "template")
    }
    return {
        "--check judges what an agent left, and --agent is not given.": spec.check and not spec.agent,
        "Give --grader or --check, not both.": spec.check and spec.grader,
        **without_task,
        **only_own,
        "Your own task needs --dataset FILE and --grader NAME.": (
            spec.graded and is_custom and not (spec.dataset and (spec.grader or spec.check))
        ),
        "--input-tokens sets the length of generated prompts; a task sends its own, or takes --lengths.": spec.graded
        and spec.input_tokens,
        "--ignore-eos makes a model write on past its answer, so it cannot be graded.": spec.graded and spec.ignore_eos,
        f"pass@{max(spec.pass_at, default=1)} needs --repeats {max(spec.pass_at, default=1)} or more.": (
            max(spec.pass_at, default=1) > repeats
        ),
        "--shots-from needs --shots N.": spec.shots_from and not spec.shots,
        "--reference needs a share of its score, such as --min-score 99%.": spec.reference and not spec.min_score,
        "--judge-model, --judge-price and --judge-api-key need --judge-url.": (
            (spec.judge_model or spec.judge_price or spec.judge_api_key) and not spec.judge_url
        ),
    }


def _of_suite(spec: RunOptions) -> dict[str, object]:
    task = re.sub(r"\W", "", spec.task or "")

    def is_one_of(*names: str) -> bool:
        return task in [name.replace("-", "") for name in names]

    return {
        f"--stress needs one of these tasks: {', '.join(STRESSED)}.": spec.stress and not is_one_of(*STRESSED),
        **{
            f"{flag(name)} is for the long-context tasks: {', '.join(LONG_CONTEXT)}.": (
                getattr(spec, name) and not is_one_of(*LONG_CONTEXT)
            )
            for name in ("lengths", "depths")
        },
        "--depths does not apply to aggregation, whose facts lie everywhere.": spec.depths and is_one_of("aggregation"),
        f"--spoken is for --task {DEVICE}.": spec.spoken and not is_one_of(DEVICE),
        f"--task {DEVICE} has one user, so it takes no --rate, --stages, --offline or --concurrency above 1.": (
            is_one_of(DEVICE) and not spec.has_one_user
        ),
        "--max-memory is for one server, and --url is repeated.": spec.max_memory and len(spec.url) > 1,
    }


def _of_agent(spec: RunOptions) -> dict[str, object]:
    def given(*names: str) -> list[str]:
        return [flag(name) for name in names if getattr(spec, name) is not None]

    agent, generated = is_agent_task(spec.task), spec.task in GENERATED
    if spec.agent:
        of_ours = given(*(name for name in AgentOptions.table() if name not in _OF_ANY_AGENT))
        in_body = given("temperature", "reasoning_effort", "output_tokens", "ignore_eos")
        return {
            "--agent needs its tasks: give --dataset FILE, or --task NAME.": not (spec.dataset or spec.task),
            f"--task {spec.task} runs our own agent, so it takes no --agent.": agent,
            **{f"{name} is for our own agent, not for --agent.": True for name in of_ours},
            **{
                f"{name} would not reach the agent's calls. Set the field with --extra-body.": True
                for name in in_body
                if name != "--ignore-eos" or spec.ignore_eos
            },
            "--no-stream does not apply: the agent decides whether to stream.": not spec.stream,
            "--retries does not apply: errors go on to the agent, which may try again.": spec.retries,
            **{
                f"{name} does not apply to --agent.": True
                for name in given("trace", "replay", "mix", "turns", "cancel", "history", "think_time")
            },
            "With --agent, --price-table needs --model or --price-model.": (
                spec.price_table and not (spec.model or spec.price_model)
            ),
        }
    return {
        **{
            f"{name} needs --agent, or an agent task such as --task support-agent.": not agent
            for name in given(*AgentOptions.table())
        },
        **{f"{name} does not apply to an agent task.": agent for name in given(*_OF_QUESTIONS)},
        **{
            f"{name} does not apply: {spec.task} runs no tools.": spec.task in ONE_REPLY
            for name in given(*AgentOptions.with_role(Role.TOOLS))
        },
        f"--difficulty is for {' and '.join(GENERATED)}.": given("difficulty") and not generated,
        f"--task {spec.task} is generated from --seed, and takes no --dataset.": generated and spec.dataset,
    }


def _of_load(spec: RunOptions) -> dict[str, object]:
    names = ("rate", "stages", "offline") if spec.has_rate else ("stages", "concurrency", "offline")
    loads = [flag(name) for name in names if getattr(spec, name)]
    return {
        f"Choose one load: {' and '.join(loads)} exclude each other.": len(loads) > 1,
        "--arrivals and --burstiness shape the load of --rate, which is not given.": (
            (spec.arrivals or spec.burstiness) and not spec.has_rate
        ),
        f"--burstiness needs gamma arrivals, not {spec.arrivals}.": (
            spec.burstiness and spec.arrivals not in (None, "gamma")
        ),
        "--burstiness must be at least 0.01.": spec.burstiness and spec.burstiness < 0.01,
        "--drain starts when --duration ends, which is not given.": spec.drain is not None and not spec.length_s,
        "--cancel does not apply to a graded task: an answer that was hung up on has no score.": (
            spec.cancel and spec.graded
        ),
    }


def _of_limits(spec: RunOptions) -> dict[str, object]:
    on_gaps = [limit for limit in spec.slo.others if limit.metric is metrics.CHUNK_GAP]
    streamed = ", ".join(map(str, [*(limit for limit in spec.slo if limit.metric.needs_stream), *on_gaps]))
    on_output = streamed or ", ".join(str(gate) for gate in spec.slo.gates if "output" in gate.metric.name)
    on_inputs = ", ".join(str(gate) for gate in spec.slo.gates if "input" in gate.metric.name)
    price = set(spec.price or ())
    by_token = bool(spec.price_table or price & set(TOKEN_PRICES))
    on_cost = ", ".join(map(str, spec.slo.gates_on("cost")))
    per_task = ", ".join(str(gate) for gate in spec.slo.gates if gate.metric.counts_passes)
    per_gpu = ", ".join(str(gate) for gate in spec.slo.gates if gate.metric.name.endswith("_per_gpu"))
    return {
        f"{per_gpu} needs --gpus.": per_gpu and not spec.gpus,
        f"{per_task} needs answers to grade: give --task, or --dataset and --grader.": per_task and not spec.graded,
        f"{on_output} cannot be judged: the {spec.batched} route writes no text. Limit e2e or inputs_per_s.": (
            on_output and spec.batched
        ),
        f"{on_inputs} needs --api embeddings or --api rerank.": on_inputs and not spec.batched,
        f"{streamed} cannot be judged with --no-stream, which shows only e2e.": streamed and not spec.stream,
        "Price the tokens or the hardware (hourly, kwh), not both.": by_token and price & set(RUNNING_PRICES),
        "--price needs both input= and output=; one of them may be 0.": (
            by_token and not spec.price_table and not {"input", "input" if spec.batched else "output"} <= price
        ),
        "--price-model names an entry of --price-table, which is not given.": spec.price_model and not spec.price_table,
        "--max-cost needs token prices: --price input=...,output=... or --price-table.": spec.max_cost and not by_token,
        f"{on_cost} cannot be judged without --price or --price-table.": on_cost and not (price or by_token),
        "--meter-interval must be from 10ms to 60s.": spec.meter_interval and not 0.01 <= spec.meter_interval <= 60,
    }


def _of_observing(spec: RunOptions) -> dict[str, object]:
    return {
        "--metrics-url and --no-server-metrics exclude each other.": spec.metrics_url and spec.server_metrics is False,
        "--metrics-url does not apply to --engine, whose metrics are read anyway.": spec.metrics_url and spec.engine,
    }
