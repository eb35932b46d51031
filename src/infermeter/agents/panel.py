"""How the episodes of a user's agent, a harness or a replay went."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from infermeter.agents.call_log import LoggedCalls
from infermeter.agents.calls import CallMessage, conversation
from infermeter.analysis.analysis import Analysis
from infermeter.model.finding import counted
from infermeter.model.records import RequestRecord, read_calls
from infermeter.model.summary import Summary
from infermeter.model.summary.tasks import Calls
from infermeter.render.section import Section
from infermeter.render.text import milliseconds
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import episodes, figures, journal
from infermeter.tasks.agents.episodes import Episode
from infermeter.tasks.panels import agent as agent_panel
from infermeter.tasks.panels import transcripts
from infermeter.tasks.panels.browsing import evenly, within_room
from infermeter.tasks.panels.transcripts import TranscriptTurn, ends
from infermeter.tasks.scores import read_questions, read_scores

_MOST_SHOWN = 100
_TEXTS = ("text", "reasoning", "tool_calls", "error_message", "model")


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section | None:
    workload = analysis.manifest.workload
    scores = {score.request_id: score for score in read_scores(folder)[1]} if folder.scores.exists() else {}
    ended = [
        replace(episode, passed=score.passed if (score := scores.get(episode.end.request_id)) else None)
        for episode in episodes.read(folder, journal.read(folder))
    ]
    if not ended:
        return None
    records = tables.read_records(folder.requests, ["tool_calls"])
    made = {record.request_id: len(read_calls(record.tool_calls)) for record in records if record.tool_calls}
    counts = [sum(made.get(request.request_id, 0) for request in episode.requests) for episode in ended]
    summary.agent = agent = figures.summarise(ended, "its own", runs_tools=False)
    # Nothing here knows what a tool did, or needed to do.
    agent.first_useful_action_ms = agent.useful_episodes = None
    is_known = workload.kind != "replay" and not workload.about.hidden
    agent.calls, agent.tool_calls = Calls(sum(counts) * is_known), figures.statistic(counts) if is_known else None

    shown = evenly(ended, _MOST_SHOWN)
    wanted = [] if workload.private else [request.request_id for episode in shown for request in episode.requests]
    texts = {record.request_id: record for record in tables.read_records(folder.requests, _TEXTS, wanted)}
    items = read_questions(folder, sorted({episode.requests[0].sample for episode in shown}))
    calls = LoggedCalls(folder)
    scale_ms, entries = max(episode.duration_ms for episode in shown) or 1, []
    for listed in shown:
        item, score = items.get(listed.requests[0].sample), scores.get(listed.end.request_id)
        why = listed.end.why or (score.note if score and not score.passed else None) or ""
        entry = transcripts.entry(listed, list(_turns(listed, texts, calls)), item, why, scale_ms)
        entry.useful_at, entry.outcome = None, "failed" if listed.end.why else entry.outcome
        entries.append(entry)
    return Section(
        lines=list(agent_panel.lines(agent)),
        tiles=list(agent_panel.tiles(agent)),
        template="agent.html",
        context={
            "agent": agent, "runs_tools": True, "is_ours": False, "scale_ms": scale_ms, "private": workload.private,
            "shown": within_room(entries),
        },
    )  # fmt: skip


def _turns(episode: Episode, texts: Mapping[str, RequestRecord], calls: LoggedCalls) -> Iterator[TranscriptTurn]:
    """Each call with the messages that are new in it."""
    histories, total_ms = dict[int | None, Sequence[CallMessage]](), episode.duration_ms or 1
    for request in episode.requests:
        call, reply = calls.call(request.request_id), texts.get(request.request_id)
        said = histories[request.turn] = conversation(call) if call else []
        before = set(histories.get(request.follows, ()))
        for message in said:
            is_its_reply = message.role == "assistant" and request.follows is not None
            if message not in before and message.text and not is_its_reply:
                yield TranscriptTurn(message.role.capitalize(), ends(message.text))
        start_ms, end_ms = episode.ms(request.due_ns), episode.ms(request.ended_ns)
        text = (reply.error_message or reply.text or reply.reasoning) if reply else ""
        marks = [str(request.status)] * (request.status != "ok") + transcripts.cut_off(request)
        bar = (100 * start_ms / total_ms, 100 * (end_ms - start_ms) / total_ms)
        yield TranscriptTurn(_heading(request, end_ms - start_ms), ends(text), start_ms, marks=marks, bar=bar)
        for made in read_calls(reply.tool_calls) if reply else ():
            yield TranscriptTurn("Tool", call=f"{made.name[:200]}({ends(made.arguments)})")
    if episode.end.answer:
        yield TranscriptTurn("Answer", ends(episode.end.answer))


def _heading(request: RequestRecord, took_ms: float) -> str:
    tokens = {"in": request.input_tokens, "cached": request.cached_tokens, "out": request.output_tokens}
    after = "" if request.follows in (None, request.turn - 1) else f", continuing {(request.follows or 0) + 1}"
    parts = [f"Call {request.turn + 1}{after}: {milliseconds(took_ms)}"]
    return ", ".join(parts + [f"{counted(count, 'token')} {name}" for name, count in tokens.items() if count])
