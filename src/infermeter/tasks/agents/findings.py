"""Doubts about an agent run."""

from collections.abc import Iterator

from infermeter.model.finding import Finding, Severity, counted
from infermeter.model.summary.tasks import Agent
from infermeter.spec import flag
from infermeter.spec.groups.agent import AgentOptions

_NOTABLE_SHARE = 0.05
_FLAGS = {"step_limit": "--max-steps", "error_limit": "--max-tool-errors", "time_limit": "--episode-timeout"}
_TRY_TEXT = "Turn on the server's tool-call parser, or give --tool-protocol text."


def find(agent: Agent, spec: AgentOptions, unparsed: int, refusal: str | None) -> Iterator[Finding]:
    """`unparsed` counts the last replies that look like calls, and `refusal` is a server's error about tools."""
    native = spec.tool_protocol == "native"
    if native and refusal:
        yield Finding("tools_refused", "warning", f"The server refused the tools: {refusal[:200]}", _TRY_TEXT)
    elif native and unparsed:
        message = f"{counted(unparsed, 'reply', 'replies')} held a tool call as plain text, which counts as an answer."
        yield Finding("tool_calls_unparsed", "warning", message, _TRY_TEXT, {"replies": unparsed})
    elif agent.endings.get("answered") and not agent.calls.total:
        cause = "The model's chat template may drop them: try --tool-protocol text." if native else "Read its replies."
        yield Finding("no_tool_calls", "warning", "The model never called a tool.", cause)

    if stopped := {ending: count for ending, count in agent.endings.items() if ending in _FLAGS}:
        severity: Severity = "warning" if sum(stopped.values()) > _NOTABLE_SHARE * agent.episodes else "info"
        each = ", ".join(f"{count:,} by {_FLAGS[ending]}" for ending, count in stopped.items())
        message = f"Of {counted(agent.episodes, 'episode')}, these were stopped, and failed: {each}."
        advice = "Read them in the report, and raise the limit if they were getting somewhere."
        yield Finding("episodes_stopped", severity, message, advice, dict(stopped))

    if injected := [name for name in ("tool_latency", "tool_failures") if getattr(spec, name)]:
        what = " and ".join(f"{flag(name)} {getattr(spec, name)}" for name in injected)
        message = f"The times and the success rate include {what}."
        yield Finding("tool_faults_injected", "info", message, "Compare it only with runs that have the same.")
