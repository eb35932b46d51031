"""Holds a run to `--max-cost`.

A bill is known only afterwards, when others are in flight too. So the most that a request could cost is set
aside before it is sent, and replaced by what it did cost when it ends.
"""

from collections.abc import Callable
from typing import Self

from infermeter.cost.billing import Served, bill, highest_bill, was_refused
from infermeter.errors import InfermeterError
from infermeter.model.episode import Workload
from infermeter.model.prices import Tariff
from infermeter.model.records import RequestRecord
from infermeter.spec.groups.cost import CostOptions
from infermeter.wire.endpoint import Endpoint

# What a reply with no limit at all is taken for, until one has ended.
_FIRST_GUESS_TOKENS = 1024


class Budget:
    """Used on the timing loop: a few multiplications for each request."""

    def __init__(self, spec: CostOptions, tariff: Tariff, endpoint: Endpoint, spent_usd: float = 0) -> None:
        assert spec.max_cost
        self._limit_usd, self._tariff = spec.max_cost, tariff
        # Of several limits, it is not known which the server obeys.
        self._highest_cap = max(endpoint.body_caps, default=None)
        # What has been billed and set aside together, and for each open request its part and its size.
        self._committed_usd = spent_usd
        self._held: dict[str, tuple[float, int]] = {}
        # What replies have shown: input beyond the request's size, the longest output, and the longest over its cap.
        self._added_input = self._longest = self._overlong = 0
        self._apart = self.refused = False
        # How much dearer than was asked for a reply has been served.
        self._surcharge = 1.0

    @classmethod
    def of(
        cls,
        spec: CostOptions,
        tariff: Tariff | None,
        workload: Workload,
        endpoint: Endpoint,
        say: Callable[[str], None],
        spent_usd: float = 0,
        *,
        is_known_ahead: bool = True,
    ) -> Self | None:
        """Nothing without `--max-cost`. Raises if the first request `is_known_ahead`, and does not fit."""
        if not (spec.max_cost and tariff):
            return None
        budget, left_usd = cls(spec, tariff, endpoint, spent_usd), max(0, spec.max_cost - spent_usd)
        if not is_known_ahead:
            return budget
        first = workload.sample(0).request
        asked = endpoint.output_cap(first)
        if (most := budget._most_usd(first.model, asked, len(endpoint.encode(first, "-" * 32)))) > left_usd:
            raise InfermeterError(
                f"--max-cost leaves ${left_usd:.4g}, and the first request could cost ${most:.4g}. "
                "Raise it, or limit replies with --output-tokens."
            )
        if not (budget._cap(first.model, asked) or first.batch):
            say("Replies have no limit, so --max-cost can only guess their length. To be sure, give --output-tokens.")
        return budget

    @property
    def used_usd(self) -> float:
        """The most that the requests may have cost, those with no usage included.

        Ask when the load has ended: what is still set aside then was never sent.
        """
        return max(0, self._committed_usd - sum(held for held, _ in self._held.values()))

    @property
    def spent_out(self) -> bool:
        """A request has been refused, and all those before it have ended."""
        return self.refused and not self._held

    def reserve(self, record: RequestRecord, size: int) -> bool:
        """Whether the request, of `size` bytes, may be sent. After one refusal none may, or the mix would change."""
        most = self._most_usd(record.model, record.requested_output_tokens, size)
        self.refused = self.refused or self._committed_usd + most > self._limit_usd
        if not self.refused:
            self._committed_usd += most
            self._held[record.request_id] = most, size
        return not self.refused

    def settle(self, record: RequestRecord) -> None:
        """A request that gave no usage may have been billed in full, so it keeps what was set aside."""
        held, size = self._held.pop(record.request_id, (0, 0))
        if record.sent_ns is None or was_refused(record.http_status):
            self._committed_usd -= held
        elif record.input_tokens and record.token_source == "usage":
            output, reasoning = record.output_tokens or 0, record.reasoning_tokens or 0
            self._apart = self._apart or reasoning > output
            cached, billed = record.cached_tokens or 0, output + reasoning * self._apart
            tariff = self._tariff.of(record.model)
            usd = bill(tariff, record.input_tokens, cached, output, reasoning, Served.of(record), apart=self._apart)
            self._surcharge = max(self._surcharge, usd / (highest_bill(tariff, record.input_tokens, billed) or 1))
            self._committed_usd += (max(usd, held) if record.status != "ok" else usd) - held
            self._added_input = max(self._added_input, record.input_tokens - size)
            self._longest = max(self._longest, billed)
            if billed > (self._cap(record.model, record.requested_output_tokens) or billed):
                self._overlong = max(self._overlong, billed)

    def _cap(self, model: str | None, asked: int | None) -> int | None:
        return self._highest_cap or asked or self._tariff.of(model).max_output_tokens

    def _most_usd(self, model: str | None, asked: int | None, size: int) -> float:
        """No token is shorter than a byte."""
        output = max(self._cap(model, asked) or 2 * self._longest or _FIRST_GUESS_TOKENS, self._overlong)
        return highest_bill(self._tariff.of(model), size + self._added_input, output) * self._surcharge
