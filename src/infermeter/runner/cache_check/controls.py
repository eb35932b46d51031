"""Sends the chosen prompts again, one request at a time, until it is plain whether they were cached."""

import secrets
from collections.abc import Callable, Sequence

import msgspec

from infermeter.load import local
from infermeter.load.branch import Branch, Trunk
from infermeter.load.round import Round
from infermeter.load.worker import Allowance
from infermeter.model.cache_check import ENOUGH, CacheCheck, Control, is_sooner
from infermeter.model.episode import Client, Request, Sample
from infermeter.runner.cache_check.prompts import OfProgram, SentPrompt
from infermeter.runner.preparation import Prepared
from infermeter.wire.endpoint import Endpoint

# The least that every API takes. Where a wait includes the whole reply, the run's own length is asked for, up to this.
_OUTPUT_TOKENS, _MOST_OUTPUT_TOKENS = 16, 256
# The first may have to fill the cache with what is shared, and any may be slow by chance.
_MOST_MARKS = 3
_PATIENCE_S = 120
_REFUSED = (400, 422)


class _NotAnsweredError(Exception):
    pass


def time(
    ready: Prepared,
    prompts: Sequence[SentPrompt],
    check: CacheCheck,
    budget: Allowance | None,
    interrupted: Callable[[], bool],
) -> None:
    controls = _Controls(ready, prompts, check)
    timeout_s = min(ready.spec.timeout, _PATIENCE_S + 3 * max(prompt.waited.wait_s for prompt in prompts))
    worker = controls.worker(ready.servers[prompts[0].waited.server].endpoint, 1, timeout_s, retries=2, budget=budget)
    local.run_worker(worker, lambda: "signal" if interrupted() else None)
    check.stopped = None if worker.stopped == "finished" or check.found_hits else worker.stopped


class _Controls(Round):
    """They are one episode, so that a router keeps them on one replica."""

    def __init__(self, ready: Prepared, prompts: Sequence[SentPrompt], check: CacheCheck) -> None:
        super().__init__([Request("-")], self._episode)
        self._ready, self._prompts, self._check = ready, prompts, check
        self._may_shorten = True

    async def _episode(self, sample: Sample, client: Client) -> None:
        trunk, unanswered = Trunk(client), 0
        for prompt in self._prompts:
            try:
                self._check.controls.append(await self._control(trunk, prompt))
            except _NotAnsweredError:
                if (unanswered := unanswered + 1) == ENOUGH or (client.last and client.last.error == "timeout"):
                    return
            if self._check.found_hits or self._check.found_no_cache:
                return

    async def _control(self, trunk: Trunk, prompt: SentPrompt) -> Control:
        waited_s, new = prompt.waited.wait_s, list[float]()
        while not new or (len(new) < _MOST_MARKS and is_sooner(waited_s, min(new))):
            new.append(await self._wait_s(trunk, prompt, mark := secrets.token_hex(4)))
        again_s = await self._wait_s(trunk, prompt, mark)
        return Control(waited_s, min(new), again_s, prompt.picked, max(new) / min(new) if min(new) > 0 else 1)

    async def _wait_s(self, trunk: Trunk, prompt: SentPrompt, mark: str) -> float:
        length = min(prompt.waited.tokens or _OUTPUT_TOKENS, _MOST_OUTPUT_TOKENS) if self._may_shorten else None
        request, endpoint = self._request_for(prompt, mark, length)
        record = await Branch(trunk, trunk.now_ns, endpoint).send(request)
        if record.http_status in _REFUSED and self._may_shorten:
            self._may_shorten = False
            return await self._wait_s(trunk, prompt, mark)
        if (wait_s := record.wait_s) is None:
            raise _NotAnsweredError
        return wait_s

    def _request_for(self, prompt: SentPrompt, mark: str, length: int | None) -> tuple[Request, Endpoint | None]:
        call, request = prompt.marked(mark), prompt.request
        if not request:
            assert isinstance(self._ready.graded, OfProgram)
            return self._ready.graded.forwarder.as_sent(call, length, prompt.waited.server)
        text = call.body.get("messages") or call.body["prompt"]
        return msgspec.structs.replace(request, prompt=text, max_tokens=length or request.max_tokens), None
