"""Turns a task's questions into the requests of a run."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from infermeter.model.episode import GREEDY, Message, Request, Sample, single_request
from infermeter.spec.parts import GradedOptions
from infermeter.tasks.questions import Questions, choose_examples
from infermeter.tasks.task import GradedTask, Item
from infermeter.wire.url import ServerUrl
from infermeter.workloads.generated import generator_for
from infermeter.workloads.media import woven

_NEXT_QUESTION = ("\n\nQuestion:", "\n\nProblem:", "\n\nArticle:", "\n\nReport:")


class QuestionWorkload:
    """One pass over the questions in file order, and then the next. The prompts are built before the clock starts."""

    episode = staticmethod(single_request)

    def __init__(
        self, task: GradedTask, spec: GradedOptions, questions: Questions, items: Mapping[int, Item] | None = None
    ) -> None:
        """`items` are asked in place of the questions with the same numbers."""
        items, examples = items or questions.items, choose_examples(task, spec, questions)
        self.row_models = asks_row_models(spec, questions)
        self._outputs, self._seed = spec.output_tokens, spec.seed
        base_model = (spec.api or (spec.url and ServerUrl.parse(spec.url[0]).api)) == "completions"
        self.greedy = spec.is_greedy
        fields: dict[str, object] = {"temperature": GREEDY} if self.greedy else {}
        if base_model:
            fields["stop"] = [stop for stop in _NEXT_QUESTION if _labelled(items, stop.strip())] or None
        self.samples = []
        for index, item in items.items():
            prompt = _prompt(task, item, examples.get(index, ()), base_model)
            model = item.model if self.row_models else None
            request = Request(prompt, item.max_tokens or task.max_tokens, fields=fields | item.fields, model=model)
            self.samples.append(Sample(index, request, item.category))
        self.models = tuple(dict.fromkeys(sample.request.model for sample in self.samples))

    def sample(self, index: int) -> Sample:
        sample = self.samples[index % len(self.samples)]
        if not self._outputs:
            return sample
        limit = self._outputs.draw(generator_for(self._seed, index))
        return Sample(sample.position, replace(sample.request, max_tokens=limit), sample.group)


def asks_row_models(spec: GradedOptions, questions: Questions) -> bool:
    """One name throughout more likely says who wrote the rows, and the score would pass for that of --model."""
    named = {item.model for item in questions.items.values()}
    return len(named) > 1 if spec.row_models is None else spec.row_models


def _labelled(items: Mapping[int, Item], label: str) -> bool:
    return all(item.question.startswith(label) for item in items.values())


def _prompt(task: GradedTask, item: Item, examples: Sequence[Item], base_model: bool) -> str | list[Message]:
    instruction = task.instruction if task.instructs_base_models or not base_model else ""
    text = "\n\n".join([*filter(None, [instruction]), *map(_worked, examples), item.question])
    if item.media:
        return [*item.context, {"role": "user", "content": woven(text, item.media)}]
    if base_model:
        return "\n\n".join([*(str(message.get("content") or "") for message in item.context), text])
    return [*item.context, {"role": "user", "content": text}] if item.context else text


def _worked(example: Item) -> str:
    gap = " " if example.question.endswith(":") else "" if example.question.endswith("\n") else "\n"
    return f"{example.question}{gap}{example.worked or example.expected}"
