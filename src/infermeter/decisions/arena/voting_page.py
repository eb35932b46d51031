"""The voting page's server. It never sends a system's name. `assets/vote.js` is the other half."""

import contextlib
import hashlib
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import cast, get_args
from urllib.parse import urlsplit

import msgspec

from infermeter.decisions.arena.ballots import Ballots, alone
from infermeter.decisions.arena.matches import Match
from infermeter.decisions.arena.ratings import Ratings
from infermeter.decisions.arena.votes import VoteLog, Winner
from infermeter.errors import InfermeterError
from infermeter.model.finding import counted
from infermeter.render import templates
from infermeter.render.text import printable
from infermeter.render.view import View
from infermeter.render.wording import Headline
from infermeter.servers import web

# A tab asks for its pair every second. One that has not for this long is taken to be closed.
_HELD_S = 5
_VOTE = Headline("VOTE", "plain", "Which reply is better? The sides are drawn at random.")
_WAIT = Headline("WAIT", "plain", "The pairs that are left are open in other tabs. Vote there, or close them.")


@contextlib.contextmanager
def serving(matches: Sequence[Match], log: VoteLog, most: int | None, port: int) -> Iterator[str]:
    """Offers at most that many new pairs. Port 0 is every free one that a page of these runs may be open at."""
    runs = hashlib.sha256("".join(sorted(match.key for match in matches)).encode()).hexdigest()[:16]
    with contextlib.ExitStack() as stack:
        with alone(log.path):
            ballots = Ballots.beside(log.path)
            routes, addresses = _VotingPage(matches, log, ballots, most).routes, []
            ours = [known for known, served in ballots.ports.items() if served == runs] or [ballots.port]
            for earlier_port in () if port else ours:
                with contextlib.suppress(InfermeterError):
                    addresses.append(stack.enter_context(web.serving(routes, earlier_port)))
            address = addresses[0] if addresses else stack.enter_context(web.serving(routes, port))
            ballots.keep(log.path, urlsplit(address).port or 0, runs)
        yield address


class _VotingPage:
    def __init__(self, matches: Sequence[Match], log: VoteLog, ballots: Ballots, most: int | None) -> None:
        self._log, self._ballots, self._lock = log, ballots, threading.Lock()
        # A page from before a restart may have any pair, on either side.
        self._by_ballot = {ballots.of(side): side for match in matches for side in (match, match.swapped())}
        # The pair that was shown longest ago is first.
        self._queue = {match.key: match for match in matches}
        self._held_until: dict[str, float] = {}
        voted = len(log.decided(None) & self._queue.keys())
        self._goal = min(len(self._queue), voted + (most or len(self._queue)))
        self.routes: web.Routes = {("GET", "/"): _page, ("POST", "/pair"): self._pair, ("POST", "/vote"): self._vote}

    def _pair(self, form: Mapping[str, str]) -> web.Response:
        """What a tab is to show, given the ballot that it has."""
        with self._lock:
            decided = self._log.decided(None) & self._queue.keys()
            match = self._next_pair(self._by_ballot.get(form.get("ballot", "")), decided, skip="skip" in form)
        headline = _VOTE if match else _WAIT
        if not match and len(decided) >= self._goal:
            headline = Headline("DONE", "good", f"For the ratings, run: infermeter arena rank {self._log.path}")
        state = {
            "count": f"{len(decided):,} of {counted(max(self._goal, len(decided)), 'pair')} voted on.",
            "headline": [headline.label, headline.tone, printable(headline.sentence)],
            "ballot": self._ballots.of(match) if match else "",
            "texts": list(map(printable, (match.prompt, *match.replies))) if match else [],
        }
        return web.Response(msgspec.json.encode(state), "application/json")

    def _next_pair(self, match: Match | None, decided: set[str], *, skip: bool) -> Match | None:
        """A tab keeps its pair until that has a vote, and then gets one that no other tab has."""
        now = time.monotonic()
        if match and skip:
            self._held_until.pop(match.key, None)
            self._queue[match.key] = self._queue.pop(match.key)
        if not match or skip or match.key in decided:
            taken = decided | {key for key, until in self._held_until.items() if until > now}
            if len(taken) >= self._goal:
                return None
            match = next(match for key, match in self._queue.items() if key not in taken)
        self._held_until[key := match.key] = now + _HELD_S
        self._queue[key] = self._queue.pop(key)
        return match

    def _vote(self, form: Mapping[str, str]) -> web.Response:
        """The page sends a vote until it hears back, so the same one may come many times."""
        if form.get("winner") not in get_args(Winner):
            return web.plain(HTTPStatus.BAD_REQUEST)
        if not (match := self._by_ballot.get(form.get("ballot", ""))):
            return web.plain(HTTPStatus.FORBIDDEN, "That ballot is not for these runs and this file of votes.")
        with self._lock:
            counts = self._log.add(*match.names, cast(Winner, form["winner"]), match.key, match.sample)
        return web.plain(HTTPStatus.OK if counts else HTTPStatus.CONFLICT)


def _page(form: Mapping[str, str]) -> web.Response:
    nothing = Ratings(simulated=False, votes=0, model_labelled_votes=0, ratings=[], unrated=[], findings=[])
    return web.Response(templates.render("vote.html", View("Blind vote", "", _VOTE), nothing))
