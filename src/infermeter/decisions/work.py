"""Whether two systems did equal work. Each counts tokens in its own way, so that goes by the text."""

from dataclasses import dataclass
from typing import Self

from infermeter.analysis.columns import known
from infermeter.decisions.figures import ratio_of_sums
from infermeter.decisions.memoized import memoized
from infermeter.decisions.rows import Rows

# Counts that are closer than this are of one tokenizer.
_ALIKE = 0.03
_BEYOND_CHANCE = 3


@dataclass(frozen=True)
class Work:
    """B's, as a multiple of A's."""

    token_size: float = 1
    reply_length: float = 1
    prompt_length: float = 1

    @classmethod
    def of(cls, a: Rows, b: Rows) -> Self:
        read, written = (_ratio(a, b, name) for name in ("input_tokens", "output_tokens"))
        # Where every count agrees, one model only chose longer words than the other.
        size = _size_ratio(a, b) if max(abs(read - 1), abs(written - 1)) > _ALIKE else 1
        if None in (_mean(a, "output_tokens"), _mean(b, "output_tokens")):
            return cls(1, _ratio(a, b, "characters"), read)
        return cls(size, written * size, read * size)


@memoized
def _mean(rows: Rows, name: str) -> float | None:
    return float(values.mean()) if len(values := known(rows[name])) else None


def _ratio(a: Rows, b: Rows, name: str) -> float:
    one, other = _mean(a, name), _mean(b, name)
    return other / one if one and other else 1


def _size_ratio(a: Rows, b: Rows) -> float:
    if not ((one := _token_size(a)) and (other := _token_size(b))):
        return 1
    ratio = other[0] / one[0]
    return ratio if abs(ratio - 1) > max(_ALIKE, _BEYOND_CHANCE * (one[1] + other[1]) ** 0.5) else 1


@memoized
def _token_size(rows: Rows) -> tuple[float, float] | None:
    """In characters, with its relative variance."""
    both = (rows["characters"] > 0) & (rows["output_tokens"] > 0)
    size = ratio_of_sums(rows["characters"][both], rows["output_tokens"][both])
    if not size or size.count < 2:
        return None
    return size.value, float(size.influence @ size.influence) / size.value**2
