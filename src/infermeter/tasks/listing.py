"""Describes every task and grader, for `infermeter tasks`."""

from infermeter import extensions
from infermeter.errors import InfermeterError
from infermeter.model.figures import Part
from infermeter.spec import Spec
from infermeter.tasks.agents.catalog import SUITES
from infermeter.tasks.catalog import every_built_in, is_taken
from infermeter.tasks.installed import installed_task
from infermeter.tasks.named_graders import GRADERS
from infermeter.tasks.task import GradedTask


class ListedTask(Part):
    name: str
    about: str
    metrics: list[str]
    rule: str


class BuiltInTask(ListedTask):
    sources: list[str]
    licence: str
    needs: list[str]


class InstalledTask(Part):
    """One that cannot be used has a `problem` in place of its description."""

    name: str
    package: str
    about: str | None = None
    rule: str | None = None
    problem: str | None = None


class TaskListing(Part):
    tasks: list[BuiltInTask]
    installed_tasks: list[InstalledTask]
    agent_tasks: list[ListedTask]
    graders: dict[str, str]


def listing() -> TaskListing:
    return TaskListing(
        [_built_in(task) for task in every_built_in().values()],
        [_installed(name) for name in extensions.names("task")],
        [ListedTask(suite.name, suite.about, [suite.pass_metric], suite.rule) for suite in SUITES.values()],
        {name: grader.about for name, grader in GRADERS.items()}
        | {name: "installed" for name in extensions.names("grader") if name not in GRADERS},
    )


def _built_in(task: GradedTask) -> BuiltInTask:
    metrics = list(task.partial_metrics) or ["accuracy", *["pass@1"] * task.runs_code]
    needs = ["sandbox"] * task.runs_code + ["--judge-url"] * task.judged + ["HF_TOKEN"] * task.private
    return BuiltInTask(task.name, task.about, metrics, task.rule, list(task.sources), task.licence, needs)


def _installed(name: str) -> InstalledTask:
    package = extensions.package_of("task", name)
    if is_taken(name):
        return InstalledTask(name, package, problem="It is not used, since infermeter has a task of that name.")
    try:
        task = installed_task(name, Spec())
    except InfermeterError as error:
        return InstalledTask(name, package, problem=str(error))
    return InstalledTask(name, package, task.about, task.rule)
