"""What a row asks for beside its prompt: its own model, and more of the body."""

import dataclasses
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from infermeter.model.episode import Request, Sample, Workload
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.workloads.files import Row
from infermeter.workloads.files.row import shown
from infermeter.workloads.prompts import NOT_PASSED_ON, check_one_reply, is_batch_body, output_length

_NUMBERS = ("temperature", "top_p", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty")
_WHOLE_NUMBERS = {"top_k": -1, "seed": -(2**53)}
_COLUMNS = (*_NUMBERS, *_WHOLE_NUMBERS, "stop", "model", "extra_body", "body")
_LONGEST_NAME = 200


def with_row_fields(row: Row, request: Request, spec: WorkloadOptions, column: str | None, *others: str) -> Request:
    """The prompt's `column`, a template's and the `others` are only text: a `model` may well be a car's."""
    if column == "body" and not spec.prompt_column:
        return replace(request, model=_model_of(Row(row.where, row.mapping("body"))))
    if not row.column(*_COLUMNS):
        return request
    left_out = [*(spec.template.columns if spec.template else [column or "content"]), *others]
    used = {row.column(name) for name in left_out + ["model"] * (spec.row_models is False)}
    row = dataclasses.replace(row, fields={name: value for name, value in row.fields.items() if name not in used})
    body = _extra_body(row)
    fields: dict[str, object] = {name: row.number(name) for name in _NUMBERS if row.get(name) is not None}
    for name, lowest in _WHOLE_NUMBERS.items():
        if row.get(name) is not None:
            fields[name] = row.whole(name, lowest=lowest, highest=2**53)
    if (stop := row.get("stop")) is not None:
        fields["stop"] = row.items("stop") if str(stop).startswith(('["', "['")) else stop
    fields |= {name: value for name, value in body.fields.items() if name not in NOT_PASSED_ON and value is not None}
    return replace(
        request,
        max_tokens=request.max_tokens or output_length(body),
        fields={**fields, **(request.fields or {})} or None,
        model=_model_of(row) or _model_of(body),
    )


def _model_of(row: Row) -> str | None:
    if row.get("model") is None:
        return None
    if not (name := row.text("model").strip()).isprintable() or len(name) > _LONGEST_NAME:
        raise row.error(f"'model' must be a model's name, not {shown(name)}")
    return name


def _extra_body(row: Row) -> Row:
    """A `body` that has a prompt is a batch file's, which is read already. One that is text is no request's."""
    is_more = isinstance(body := row.get("body"), dict) and not is_batch_body(body)
    name = "extra_body" if row.get("extra_body") is not None else "body" if is_more else None
    extra = row.inner(name) if name else Row(row.where, {})
    check_one_reply(extra)
    if ours := [name for name in ("stream", "stream_options", "messages", "prompt") if extra.get(name) is not None]:
        raise extra.error(f"a row cannot set '{ours[0]}' here")
    return extra


def about_models(models: Iterable[str | None]) -> str:
    """For the end of a workload's description."""
    count = len(set(models) - {None})
    return f", with their own {'model' if count == 1 else f'{count:,} models'}" if count else ""


class EachModel:
    """A warm-up that asks the rows' models in turn, since an adapter is loaded when it is first asked for."""

    def __init__(self, inner: Workload, models: Sequence[str | None]) -> None:
        self.episode, self._inner, self._models = inner.episode, inner, models

    def sample(self, index: int) -> Sample:
        sample = self._inner.sample(index)
        return replace(sample, request=replace(sample.request, model=self._models[index % len(self._models)]))
