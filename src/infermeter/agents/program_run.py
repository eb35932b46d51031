"""`--agent`: its tasks before the load, its log and checks during it, and its scores after."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import msgspec

from infermeter.agents.forwarding import Forwarder
from infermeter.agents.program_episodes import AgentInput, ProgramEpisodes
from infermeter.agents.usage import ProcessorUsage
from infermeter.errors import InfermeterError
from infermeter.load.client import Recorder
from infermeter.model.episode import Request, Sample
from infermeter.model.manifest import Details, Manifest
from infermeter.spec.parts import GradedOptions
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import journal, scoring
from infermeter.tasks.agents.run import EPISODE_TIMEOUT_S
from infermeter.tasks.details import TaskDetails
from infermeter.tasks.run import TaskRun
from infermeter.tasks.scores import read_scores, write_questions
from infermeter.tasks.secrecy import check_rule
from infermeter.tasks.task import Item
from infermeter.workloads import media

# What our own requests would have had. An agent chooses for itself.
_NOT_SENT = ("temperature", "output_tokens")


class ProgramRun:
    def __init__(self, spec: GradedOptions, salt: int) -> None:
        self._spec = spec = replace(spec, episode_timeout=spec.episode_timeout or EPISODE_TIMEOUT_S)
        self._questions = questions = TaskRun(spec, salt)
        self._has_grader, plain = spec.graded and not spec.check, questions.workloads
        if questions.task.adapt or questions.task.conversation or any(item.media for item in questions.items.values()):
            raise InfermeterError("--agent takes one prompt of text, and these tasks have media or several turns.")
        samples = [plain.measured.sample(index) for index in range(len(questions.items))]
        self.forwarder = Forwarder(spec)
        self._episodes = ProgramEpisodes(
            spec,
            [_as_task(sample, questions.items[sample.position]) for sample in samples],
            self.forwarder,
            questions.keep_reply if spec.hidden and self._has_grader else None,
            is_private=plain.info.private,
        )
        details = msgspec.structs.replace(msgspec.convert(plain.info.details, TaskDetails), ruled_limit=False)
        info = msgspec.structs.replace(
            plain.info,
            kind=plain.info.kind if spec.graded else "agent",
            description=f"your agent on {plain.info.description.replace('question', 'task', 1)}",
            expects_cache=True,
            driven_by="agent",
            details={},
        ).note(details, Details(unit="task"))
        resolved = {name: value for name, value in plain.resolved.items() if name not in _NOT_SENT}
        self.workloads = replace(
            plain,
            measured=self._episodes,
            info=info,
            forms={"calls", "own_models"},
            resolved=resolved | {"model": spec.model, "episode_timeout": spec.episode_timeout},
            first_requests=self.forwarder.first_requests.in_order,
            models=(None,),
        )

    def recorder(self, log: Recorder) -> Recorder:
        return self._questions.recorder(log)

    @contextlib.contextmanager
    def tools_running(self, folder: RunFolder, interrupted: Callable[[], bool]) -> Iterator[None]:
        is_private = self.workloads.info.private
        with folder.writing():
            if not (is_private or self._has_grader):
                write_questions(folder, self._questions.items)
            writer = journal.writer(journal.path_in(folder), self._questions.task)
        log = self.forwarder.open_log(folder, keeps_prompts=not is_private)
        with contextlib.closing(writer), log.writing(), self._episodes.running(writer, interrupted):
            usage = ProcessorUsage()
            yield
            self._episodes.note(usage.so_far(self.forwarder.upstreams, self._episodes.most_at_once))

    def tools_failure(self) -> str | None:
        return self._episodes.failure or self.forwarder.log.failure

    def last_requests(self, folder: RunFolder) -> set[str]:
        """An episode is made again if its check never ended, or its answer was hidden and never graded."""
        known = journal.read(folder)
        if self._spec.check:
            return scoring.with_verdicts(known)
        if not (self._spec.hidden and self._has_grader):
            return set(known.ends)
        check_rule(folder, self._spec)
        scores = read_scores(folder)[1] if folder.scores.exists() else []
        return {score.request_id for score in scores if score.outcome not in ("ungraded", "cancelled")}

    def grade(self, folder: RunFolder, manifest: Manifest, say: Callable[[str], None]) -> None:
        self.forwarder.name_model(folder, manifest)
        if self._spec.check:
            scoring.write(folder)
        elif self._has_grader:
            self._questions.grade(folder, manifest, say)


def _as_task(sample: Sample, item: Item) -> Sample:
    """A built-in task's row stays ours, with its answer."""
    asked = sample.request.prompt
    prompt = asked if isinstance(asked, str) else "\n\n".join(media.text_of([message]) for message in asked)
    row = item.key.get("row") if isinstance(item.key, dict) else None
    task = AgentInput(prompt, msgspec.json.encode({"question": item.question} if row is None else row).decode())
    return Sample(sample.position, Request(prompt), sample.group, task)
