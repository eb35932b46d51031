"""Keeps each pass over stored prompts from what other passes and runs left in a prefix cache."""

import bisect
import hashlib
import itertools
import math
import random
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal

import msgspec

from infermeter.model.episode import Request, Sample, Workload
from infermeter.model.manifest import Sharing
from infermeter.workloads import media
from infermeter.workloads.base import Workloads

OPENING = re.compile(r"^\[[0-9a-f]{8}\]\n")
_Way = Literal["salt", "opening"] | None
# Among so many prompts, a start that all have and that was cached already speeds up at most one in twenty.
_COMMON_FROM = 20
_MOST_EPISODES, _MOST_BYTES = 200_000, 64 << 20


def kept_fresh(data: Workloads, salt: str, *, by_salt: bool, by_opening: bool) -> Workloads:
    """The samples of one pass get the same `cache_salt` or opening, so they still share what they really share."""
    if not data.pass_of:
        return data
    way: _Way = "salt" if by_salt else "opening" if by_opening and "recording" not in data.forms else None
    info = msgspec.structs.replace(data.info, kept_fresh_by=way)
    return replace(data, measured=_Fresh(data.measured, data.pass_of, salt, way), info=info)


class _Fresh:
    def __init__(self, inner: Workload, pass_of: Callable[[int], int | None], salt: str, way: _Way) -> None:
        self.episode, self._inner, self._pass_of, self._salt, self._way = inner.episode, inner, pass_of, salt, way
        self._openings: dict[str, list[int]] = {}

    def sample(self, index: int) -> Sample:
        sample = self._inner.sample(index)
        if (number := self._pass_of(index)) is None:
            return sample
        request, mark = sample.request, hashlib.blake2b(f"{self._salt} {number}".encode(), digest_size=4).hexdigest()
        if self._way == "salt":
            fields = request.fields or {}
            salt = f"{mark}-{number}{fields.get('cache_salt', '')}"  # Rows with salts of their own stay apart.
            request = msgspec.structs.replace(request, fields={**fields, "cache_salt": salt})
        elif self._way and not request.batch and isinstance(request.prompt[0], int):
            request = self._with_ids(request, mark)
        elif self._way:
            request = opened_with(opening(mark), request)
        return msgspec.structs.replace(sample, request=request, pass_number=number)

    def _with_ids(self, request: Request, mark: str) -> Request:
        """They are drawn from a prompt's own, which the model is sure to have, and follow any token that starts it."""
        ids: Any = request.prompt
        if mark not in self._openings:
            pool = sorted({0, 1, *ids[1:256]})
            self._openings[mark] = random.Random(mark).choices(pool, k=math.ceil(32 / math.log2(len(pool))))
        return msgspec.structs.replace(request, prompt=[*ids[:1], *self._openings[mark], *ids[1:]])


def opening(mark: str) -> str:
    return f"[{mark}]\n"


def opened_with(words: str, request: Request) -> Request:
    """The request with these words before its text, its first message's, or each text of its batch."""
    if request.batch:
        return msgspec.structs.replace(request, batch=[words + text for text in request.batch])
    if isinstance(request.prompt, str):
        return msgspec.structs.replace(request, prompt=words + request.prompt)
    first: Any = request.prompt[0]
    content = first.get("content") or ""
    content = words + content if isinstance(content, str) else [{"type": "text", "text": words}, *content]
    return msgspec.structs.replace(request, prompt=[{**first, "content": content}, *request.prompt[1:]])


class FirstRequests:
    """Of episodes whose prompts are not known before they are sent. It keeps no more than `sharing` would read."""

    def __init__(self) -> None:
        self._samples: dict[int, Sample] = {}
        self._size = 0

    def add(self, episode: int, sample: Sample, size: int) -> None:
        if len(self._samples) < _MOST_EPISODES and self._size < _MOST_BYTES:
            self._samples[episode], self._size = sample, self._size + size

    def in_order(self) -> Iterable[Sample]:
        return [self._samples[episode] for episode in sorted(self._samples)]


def sharing(samples: Iterable[Sample]) -> Sharing:
    """An image is many bytes and few tokens, so the prompts are also weighed without media, and the more counts."""
    whole, texts, size = list[bytes](), list[bytes](), 0
    for sample in itertools.islice(samples, _MOST_EPISODES):
        if size > _MOST_BYTES:
            break
        prompt, tools = sample.request.prompt, (sample.request.fields or {}).get("tools")
        prompt = "".join([str(prompt), *batch]) if (batch := sample.request.batch) else prompt
        start = b"%d" % sample.pass_number + (msgspec.json.encode(tools) if tools else b"")
        whole.append(start + msgspec.json.encode(prompt))
        texts.append(start + media.text_of(prompt).encode(errors="replace"))
        size += len(whole[-1])
    share, common = max(_shared(sorted(whole)), _shared(sorted(texts)))
    return Sharing(share, len(whole), common)


def _shared(ordered: list[bytes]) -> tuple[float, float]:
    """In whatever order they come, all but one of those with the same start can find it cached.

    The second share is that one's, for the start that all of the first pass have.
    """
    first_pass, size = [prompt for prompt in ordered if prompt.startswith(b"0")], max(1, sum(map(len, ordered)))
    common = in_common(first_pass[0], first_pass[-1]) if len(first_pass) >= _COMMON_FROM else 0
    return sum(itertools.starmap(in_common, itertools.pairwise(ordered))) / size, common / size


def in_common(one: bytes, other: bytes) -> int:
    """The length of the start that they share."""
    return bisect.bisect(range(1, len(one) + 1), False, key=lambda size: not other.startswith(one[:size]))
