"""How an agent's episodes are run."""

from dataclasses import dataclass

from infermeter.model.manifest import Manifest
from infermeter.spec import shell_command, values
from infermeter.spec.option import Options, Role, option
from infermeter.spec.spans import Span

DIFFICULTIES = ("easy", "medium", "hard")
GENERATED = ("support-agent", "research-agent")
# These ask once, and run no tool.
ONE_REPLY = ("bfcl", "edge-agentic")


def is_agent_task(name: str | None) -> bool:
    return bool(name and (name in GENERATED or name in ONE_REPLY or name.endswith(".py")))


def runs_tools(name: str | None) -> bool:
    return is_agent_task(name) and name not in ONE_REPLY


def has_episodes(manifest: Manifest) -> bool:
    """Whether a task is an agent's whole episode, and not one reply."""
    return runs_tools(str(manifest.spec.get("task"))) or bool(manifest.workload.driven_by)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class AgentOptions(Options):
    agent: str | None = option(
        shell_command.parse_agent,
        "COMMAND|FILE.py:FUNCTION",
        "Run your own agent on each row, behind a proxy that measures its calls. It gets the prompt on standard "
        "input, and its standard output is the answer.",
        store=shell_command.stored,
        secrets=shell_command.secrets,
        roles=[Role.AGAIN, Role.SYSTEM, Role.UNQUOTED],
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
        values.whole(1, 10_000),
        "N",
        "The most model calls in an episode. Default: 20.",
        roles=[Role.ASKING, Role.TOOLS],
    )
    max_tool_errors: int | None = option(
        values.whole(0, 10_000),
        "N",
        "How many invalid or refused tool calls the model may try again. Default: 5.",
        roles=[Role.TOOLS],
    )
    episode_timeout: float | None = option(
        values.seconds, "TIME", "Fail an episode that takes longer. Default: 30m.", roles=[Role.TOOLS]
    )
    tool_latency: Span | None = option(
        Span.parse_pause,
        "TIME",
        "Add this time to each tool call: 200ms, or a range such as 50ms-2s.",
        store=str,
        roles=[Role.TOOLS],
    )
    tool_failures: float | None = option(
        values.share,
        "SHARE",
        "Make this share of the tool calls, such as 10%, do nothing and ask the model to try again. They do not "
        "count as errors.",
        roles=[Role.TOOLS],
    )
