"""How one option is declared."""

import enum
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from infermeter import redaction
from infermeter.spec import values


class Role(enum.Enum):
    """What commands need to know of an option, beyond its group. `with_role` lists those that have one."""

    # It changes nothing that is measured.
    INCIDENTAL = enum.auto()
    # It judges a run's figures.
    GATE = enum.auto()
    # It says how replies are graded.
    GRADING = enum.auto()
    # It draws another sample of the same work, or only reads or keeps it in another way.
    SAME_WORK = enum.auto()
    PRICE = enum.auto()
    # It chooses a kind of workload, and one of READING turns a file's rows into prompts.
    SOURCE = enum.auto()
    READING = enum.auto()
    # It is another way to ask the same graded questions.
    ASKING = enum.auto()
    # It says how much load there is.
    LOAD = enum.auto()
    # It says how a system answers or what that costs, so it belongs to the system and not to the workload.
    SYSTEM = enum.auto()
    # A run that is resumed may be given it again: its folder does not hold it, or it may have moved or run out.
    AGAIN = enum.auto()
    # It says where a server is, which may move between the sittings of a suite.
    ADDRESS = enum.auto()
    # Only one source of prompts reads it. Conversations come from a data set, or are generated.
    DATASET = enum.auto()
    GENERATED = enum.auto()
    TRACE = enum.auto()
    CONVERSATION = enum.auto()
    # Only an agent that runs tools reads it.
    TOOLS = enum.auto()
    # It shapes requests that are ours to shape: not a recorded program's, nor MLPerf's.
    OUR_REQUESTS = enum.auto()
    # Given twice to `compare`, the first is A's and the second B's.
    SIDE = enum.auto()
    # In `sweep` its own flag takes a list. Any other needs --grid.
    SWEPT = enum.auto()
    # Its parser repeats no value in an error.
    UNQUOTED = enum.auto()


def as_it_is(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Option:
    """How a field is written and read. An option without a `metavar` is a switch."""

    parse: Callable[[Any], Any]
    metavar: str | None
    help: str
    aliases: tuple[str, ...] = ()
    repeatable: bool = False
    negatable: bool = False
    is_path: bool = False
    roles: Collection[Role] = ()
    # Turns the parsed value into JSON that `parse` accepts, without secrets.
    store: Callable[[Any], Any] = as_it_is
    # For an option that may hold secrets: finds them in the parsed value, so that they can be kept out of other text.
    secrets: Callable[[Any], Iterable[str]] | None = None


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Options:
    """Some of a run's options. Each field is one."""

    @classmethod
    def table(cls) -> dict[str, Option]:
        return {entry.name: entry.metadata["option"] for entry in fields(cls)}

    @classmethod
    def with_role(cls, *roles: Role) -> list[str]:
        """Those that have any of them."""
        return [name for name, option in cls.table().items() if any(role in option.roles for role in roles)]

    def secrets(self) -> list[str]:
        """Whatever in the run's options may be a key or a password, in any group: a server may echo it."""
        finders = {name: option.secrets for name, option in self.table().items() if option.secrets}
        return [secret for name, find in finders.items() if getattr(self, name) for secret in find(getattr(self, name))]


def option(parse: Callable[[Any], Any], metavar: str | None, help: str, default: Any = None, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(parse, metavar, help, **more)})


def key_option(help: str, **more: Any) -> Any:
    return option(values.secret, "KEY", help, store=lambda key: None, secrets=lambda key: [key], **more)


def url_option(help: str, **more: Any) -> Any:
    return option(values.text, "URL", help, store=redaction.redact_url, secrets=redaction.secrets_in_url, **more)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
