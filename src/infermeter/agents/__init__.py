"""Users' own agents and harnesses, measured through a proxy, and replays of what they sent.

What is here is imported only when a run asks for it.
"""

from infermeter.spec.parts import GradedOptions
from infermeter.tasks import GradedRun
from infermeter.tokenizer import Tokenizer
from infermeter.workloads.base import Workloads


def prepare(spec: GradedOptions, salt: int) -> GradedRun:
    from infermeter.agents.program_run import ProgramRun

    return ProgramRun(spec, salt)


def has_sessions(spec: GradedOptions) -> bool:
    """Whether an episode is an agent's whole session, which has pauses but no time of arrival."""
    if not spec.trace:
        return bool(spec.agent or spec.replay)
    from infermeter.agents import traces

    return traces.format_of(spec) is not None


def replayed(spec: GradedOptions, salt: int, tokenizer: Tokenizer | None) -> Workloads | None:
    if spec.replay:
        from infermeter.agents import recordings

        return recordings.load(spec, salt)
    if not has_sessions(spec):
        return None
    from infermeter.agents import traces

    return traces.load(spec, salt, tokenizer)
