"""How an agent's episodes are run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from infermeter.model.manifest import Manifest
from infermeter.spec import shell_command, values
from infermeter.spec.option import Role, flag, option
from infermeter.spec.spans import Span

if TYPE_CHECKING:
    from infermeter.spec.options import Spec

DIFFICULTIES = ("easy", "medium", "hard")
GENERATED = ("support-agent", "research-agent")
# These ask once, and run no tool.
ONE_REPLY = ("bfcl", "edge-agentic")
_OF_LOOP = ("max_steps", "max_tool_errors", "episode_timeout", "tool_latency", "tool_failures")
_OF_ANY_AGENT = ("agent", "episode_timeout")
_OF_QUESTIONS = ("shots", "pass_mark", "judge_url", "template", "prompt_column")


def is_agent_task(name: str | None) -> bool:
    return bool(name and (name in GENERATED or name in ONE_REPLY or name.endswith(".py")))


def runs_tools(name: str | None) -> bool:
    return is_agent_task(name) and name not in ONE_REPLY


def has_episodes(manifest: Manifest) -> bool:
    """Whether a task is an agent's whole episode, and not one reply."""
    return runs_tools(manifest.spec.get("task")) or bool(manifest.workload.driven_by)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class AgentOptions:
    agent: str | None = option(
        shell_command.parse_agent,
        "COMMAND|FILE.py:FUNCTION",
        "Run your own agent on each row, behind a proxy that measures its calls. It gets the prompt on standard "
        "input, and its standard output is the answer.",
        store=shell_command.stored,
        secrets=shell_command.secrets,
        roles=[Role.AGAIN, Role.SYSTEM],
    )
    difficulty: str | None = option(
        values.one_of(*DIFFICULTIES), "LEVEL", "Generate only easy, medium or hard agent tasks. Default: each in turn."
    )
    tool_protocol: str | None = option(
        values.one_of("native", "text"),
        "NAME",
        "native (default) uses the API's tool calls; text puts the tools in the prompt, for servers without them.",
        roles=[Role.ASKING],
    )
    max_steps: int | None = option(
        values.whole(1, 10_000), "N", "The most model calls in an episode. Default: 20.", roles=[Role.ASKING]
    )
    max_tool_errors: int | None = option(
        values.whole(0, 10_000), "N", "How many invalid or refused tool calls the model may try again. Default: 5."
    )
    episode_timeout: float | None = option(values.seconds, "TIME", "Fail an episode that takes longer. Default: 30m.")
    tool_latency: Span | None = option(
        Span.parse_pause, "TIME", "Add this time to each tool call: 200ms, or a range such as 50ms-2s.", store=str
    )
    tool_failures: float | None = option(
        values.share,
        "SHARE",
        "Make this share of the tool calls, such as 10%, do nothing and ask the model to try again. They do not "
        "count as errors.",
    )


def conflicts(spec: "Spec") -> dict[str, object]:
    def given(*names: str) -> list[str]:
        return [flag(name) for name in names if getattr(spec, name) is not None]

    agent, generated = is_agent_task(spec.task), spec.task in GENERATED
    if spec.agent:
        of_ours = given(*(name for name in AgentOptions.__dataclass_fields__ if name not in _OF_ANY_AGENT))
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
            for name in given(*AgentOptions.__dataclass_fields__)
        },
        **{f"{name} does not apply to an agent task.": agent for name in given(*_OF_QUESTIONS)},
        **{f"{name} does not apply: {spec.task} runs no tools.": spec.task in ONE_REPLY for name in given(*_OF_LOOP)},
        f"--difficulty is for {' and '.join(GENERATED)}.": given("difficulty") and not generated,
        f"--task {spec.task} is generated from --seed, and takes no --dataset.": generated and spec.dataset,
    }
