"""Decides which outcome each recorded episode belongs to. Where the evidence leaves a doubt, it belongs to none."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from infermeter.agents.outcomes import HarnessOutcome

# A harness's clock and ours are the same machine's, but each rounds.
_SLACK_S = 0.05


class EpisodeEvidence(NamedTuple):
    """What a recorded episode shows."""

    session: str | None
    # What users said in its first call, in order.
    prompts: Sequence[str]
    replies: set[str]
    span: tuple[float, float] | None


def match(
    episodes: Sequence[EpisodeEvidence], outcomes: Sequence[HarnessOutcome], passes: Sequence[bool | None]
) -> list[int | None]:
    """For each episode, its outcome's place. An outcome may have several, such as those of sub-agents or a judge."""
    by_session = _index(outcome.sessions for outcome in outcomes)
    by_prompt = _index(outcome.prompts for outcome in outcomes)
    by_name = _index([outcome.task] * outcome.is_name_telling for outcome in outcomes)
    timed = [index for index, outcome in enumerate(outcomes) if outcome.span]

    def fitting(episode: EpisodeEvidence) -> set[int]:
        named = by_session.get(episode.session or "", set())
        candidates = named or by_prompt.get(episode.prompts[-1] if episode.prompts else "", set())
        if by_name and not candidates:
            words = {word.rstrip(".") for text in episode.prompts for word in re.findall(r"[\w.-]+", text)}
            candidates = {index for word in words & by_name.keys() for index in by_name[word]}
        if len(named) == 1:
            return named
        if not candidates:  # Only an outcome that gives no prompts can be known by its time alone.
            within = {index for index in timed if episode.span and _is_within(episode, outcomes[index])}
            return within if len(within) == 1 and not outcomes[min(within)].prompts else set()
        candidates = {index for index in candidates if _is_within(episode, outcomes[index])}
        return {index for index in candidates if episode.replies <= outcomes[index].replies} or candidates

    fits = [frozenset(fitting(episode)) for episode in episodes]
    matched = [min(fit) if len(fit) == 1 else None for fit in fits]
    # Attempts that cannot be told apart can be paired in any order, if they had the same result.
    alike, taken = defaultdict[frozenset[int], list[int]](list), set(matched)
    for position, fitted in enumerate(fits):
        if len(fitted) > 1:
            alike[fitted - taken].append(position)
    for candidates, indices in alike.items():
        is_alone = not any(candidates & other for other in alike if other != candidates)
        if is_alone and len(candidates) == len(indices) and len({passes[candidate] for candidate in candidates}) == 1:
            for position, outcome in zip(indices, sorted(candidates), strict=True):
                matched[position] = outcome
    return matched


def during(episode: EpisodeEvidence, outcomes: Sequence[HarnessOutcome]) -> int | None:
    """The first outcome to have begun, of those whose time holds the episode."""
    holding = [
        (outcome.span, index) for index, outcome in enumerate(outcomes) if outcome.span and _is_within(episode, outcome)
    ]
    return min(holding)[1] if holding and episode.span else None


def _index(keys: Iterable[Iterable[str]]) -> dict[str, set[int]]:
    by_key = defaultdict[str, set[int]](set)
    for index, keys_of_one in enumerate(keys):
        for key in keys_of_one:
            by_key[key].add(index)
    return dict(by_key)


def _is_within(episode: EpisodeEvidence, outcome: HarnessOutcome) -> bool:
    if not (episode.span and outcome.span):
        return True
    return outcome.span[0] - _SLACK_S <= episode.span[0] and episode.span[1] <= outcome.span[1] + _SLACK_S
