"""The agent's episode, on the timing loop: send, hand the reply to the host, and send what it gives back."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from infermeter.model.episode import Client, Episode, Request, Sample
from infermeter.spec.parts import QuestionOptions
from infermeter.tasks.agents.link import Asked, Link
from infermeter.tasks.agents.messages import Open, Replied, TimeUp
from infermeter.tasks.agents.protocols import PROTOCOLS
from infermeter.tasks.agents.suite import Case, Example
from infermeter.workloads.generated import generator_for


class AgentWorkload:
    """One pass over the cases in their order, and then the next."""

    def __init__(
        self, cases: Mapping[int, Case], examples: Sequence[Example], spec: QuestionOptions, link: Link
    ) -> None:
        """The spec has its defaults filled in."""
        self._link = link
        self._outputs, self._seed, self._timeout_s = spec.output_tokens, spec.seed, spec.episode_timeout
        self._samples = []
        for index, case in cases.items():
            messages, fields = PROTOCOLS[str(spec.tool_protocol)].opening(case, examples)
            fields |= {} if spec.temperature is None else {"temperature": spec.temperature}
            self._samples.append(Sample(index, Request(messages, fields=fields), case.category))

    @property
    def episode(self) -> Episode:
        return self._act

    def sample(self, index: int) -> Sample:
        sample = self._samples[index % len(self._samples)]
        limit = self._outputs.draw(generator_for(self._seed, index)) if self._outputs else None
        return Sample(
            sample.position, Request(sample.request.prompt, limit, fields=sample.request.fields), sample.group
        )

    async def _act(self, sample: Sample, client: Client) -> None:
        key = secrets.randbits(63)  # Unlike that of any episode in any worker.
        self._link.tell(Open(key, sample.position))
        client.keep_together()
        try:
            async with asyncio.timeout(self._timeout_s):
                await self._converse(key, sample.request, client)
        except TimeoutError:
            self._link.tell(TimeUp(key, client.last.request_id if client.last else None))
        client.worked()

    async def _converse(self, key: int, request: Request, client: Client) -> None:
        while True:
            got = await client.send(request)
            if got.turn and got.is_early:
                self._link.tell(Asked(got.request_id, request))
            ok, cut_off = got.status == "ok", got.finish_reason == "length"
            reply = Replied(key, got.request_id, got.episode, got.turn, ok, got.text, got.tool_calls, cut_off)
            if not (added := (await self._link.ask(reply)).messages):
                return
            said, *results = added
            history: list[Any] = [*request.prompt, client.with_reasoning(said) if "tool_calls" in said else said]
            history += results
            request = Request(history, request.max_tokens, fields=request.fields)
