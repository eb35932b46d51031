"""Keeps keys and passwords out of files and messages."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

REDACTED = "REDACTED"

# Of a name in snake case. `keywords` and `author` are not secrets.
_SECRET_NAME = re.compile(
    r"(key|secret|passw(or)?d|passphrase|pwd|credential|cookie|signature|jwt)s?(_|$)|(token|headers)$"
    r"|(^|_)(o?auth(n|z|ori[sz]ation|entication)?|bearer|login|creds|pass|sig)(_|$)"
    r"|(^|(access|api|refresh|session|hf|hub|id)_?)tokens$"
)
_ORDINARY_FIELD = re.compile(r"(bos|eos|pad|unk|stop)_token$|cache_key$")
# Under these, a JSON Schema names the parts of a reply.
_DECLARING = ("properties", "$defs", "definitions")
# A key may go by any name in a query, such as `code`, so only these are known not to be one.
_HARMLESS_QUERY = re.compile(r"(api[-_]version|alt|beta)=[\w.-]{0,32}|", re.I)
_CHOOSING = re.compile(r"(model|deployment|engine|provider|variant|version|region|lang|locale)[-_]?(id|name)?=", re.I)
# Shorter values ("EMPTY", "none") are placeholders, and removing them would damage ordinary text.
SHORTEST_SECRET = 6
# Up to the last @ of the authority. A colon with no port after it starts a password, whatever that holds.
_LOGIN = re.compile(r"^\s*([\w+]+://)?+(?:[^/?#@\[:]*:(?!\d*(?:[/?#]|$))(?![^/?#]*@).*|[^/?#]*)@")
_QUERY_PART = re.compile(r"(?<=[?&#])([\w.\[\]-]{1,40}=(?!=*(?:[&#]|$)))?([^&#]*)")
# Some gateways and MCP servers take their key in the path.
_PATH_PART = re.compile(r"(?<=/)[^/]+")
_BEFORE_A_NAME = {"deployments", "models", "resolve"}
_KEY_SHAPE = re.compile(r"[sp]k-[\w-]{24}|(hf|gsk)_[A-Za-z\d]{20}|(glpat|nvapi)-[\w-]{20}|AIza[\w-]{30}")
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-", re.I)
_IN_GROUPS = re.compile(r"([A-Z\d]{4}-){3,}[A-Z\d]{4}|([A-Z\d]{5}-){3,}[A-Z\d]{5}")
# What a name is made of. A random text falls into many short ones.
_PIECE = re.compile(r"([A-Z][a-z]{3,}|[a-z]{5,})|[a-z]+|[A-Z]+|\d+")
_URL = re.compile(r"[\w+]++://\S*|[\w.:-]++/[^\s?]*+\?\w+=\S*")
# As in a connection string, or in JSON within a string.
_ASSIGNMENT = re.compile(r'(?<![\w-])([\w-]++)(?:=|":\s*")([^\s";&]+)')
# Secrets that a spec took from the environment into a body, where no field's name need give them away.
_in_bodies: set[str] = set()
# In a command: what may name the text that follows it; a name that only says where a secret is; and known keys.
_LEAD = re.compile(r"""(?<![\w-])(?:([\w-]++)(?:=|\\?["']?:(?!//)\s*(?:Bearer |Basic )?)|(-[\w-]++)\s++(?!-))""")
_VALUE = re.compile(r"""(\\?["'])(.*?)\1|()([^\s"',;&{}\[]+)""")
_ABOUT_SECRET = re.compile(r"[-_](file|path|dir|config)$|(bos|eos|pad|unk|stop)[-_]token$", re.I)
_KNOWN_KEY = re.compile(r"(?<![\w/.-])(?:hf_[A-Za-z0-9]{20,}|(?:sk|nvapi)-[\w-]{16,})(?![\w/.-])")


class _Identifier(str):
    """A random part of a path. It may be a key, or only the number of an account, which a program may need."""

    __slots__ = ()


class _Name(_Identifier):
    """A query's value that chooses a model. It is not stored either, but a model may well say it."""

    __slots__ = ()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d]+", "_", name).strip("_").lower()))


def is_redacted(secret: str) -> bool:
    return bool(re.fullmatch(rf"{REDACTED}(-[0-9a-f]{{4}})?", secret))


def redact_url(url: str) -> str:
    """The URL without its user, password, query values and any key in its path. Takes malformed URLs too."""
    address, query = _split_query(without_login(url))
    return _PATH_PART.sub(_redacted_in_path, address) + _QUERY_PART.sub(_redacted_part, query)


def without_login(url: str) -> str:
    return _LOGIN.sub(lambda match: f"{match[1] or ''}{REDACTED}@", url)


def _redacted_part(part: re.Match[str]) -> str:
    name, value = part[1] or "", part[2]
    return name + _marked(value, is_key=is_secret_name(name)) if _may_be_key(part) else part[0]


def _redacted_in_path(part: re.Match[str]) -> str:
    return _marked(part[0], is_key=_follows_a_key_name(part)) if _secret_in_path(part) else part[0]


def _marked(value: str, *, is_key: bool) -> str:
    """16 bits of a hash give no key away, and tell `?deployment=a` from `?deployment=b` wherever runs are matched."""
    if is_redacted(value):
        return value
    return REDACTED if is_key else f"{REDACTED}-{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:4]}"


def _parts_before(part: re.Match[str]) -> list[str]:
    """The host is the first."""
    return part.string[: part.start()].split("://")[-1].split("/")[:-1]


def _follows_a_key_name(part: re.Match[str]) -> bool:
    name = "".join(_parts_before(part)[1:][-1:])
    if len(part[0]) < SHORTEST_SECRET or re.match(r"v\d", part[0]):
        return False
    is_plain = re.fullmatch(r"(api[-_]?)?(key|token)s?", name, re.I)
    return bool(is_plain or (is_secret_name(name) and not _could_be_words(part[0])))


def _secret_in_path(part: re.Match[str]) -> str | None:
    if not (before := _parts_before(part)):
        return None
    name, equals, _ = part[0].partition("=")
    if (
        is_redacted(part[0])
        or _follows_a_key_name(part)
        or _KEY_SHAPE.match(part[0])
        or (equals and is_secret_name(name))
    ):
        return part[0]
    return _Identifier(part[0]) if before[-1] not in _BEFORE_A_NAME and _looks_random(unquote(part[0])) else None


def _looks_random(text: str) -> bool:
    """In a model's name, letters and digits change places only within short words, such as 8x22B."""
    words = re.findall(r"[A-Za-z\d]{6,}", text)
    changes = sum(max(0, sum(not piece[1] for piece in _PIECE.finditer(word)) - 1) for word in words)
    is_unbroken = any(len(word) >= 16 and not (word.isalpha() or word.isdigit()) for word in words)
    is_unbroken |= any(len(word) >= 24 and word in (word.lower(), word.upper()) for word in words)
    return bool(_UUID.search(text) or _IN_GROUPS.fullmatch(text)) or is_unbroken or (len(text) >= 16 and changes >= 4)


def secrets_in_url(url: str) -> list[str]:
    """As they were written, and as a server reads them."""
    login = match[0].strip().removeprefix(match[1] or "")[:-1] if (match := _LOGIN.match(url)) else ""
    address, query = _split_query(url[match.end() if match else 0 :])
    parts = filter(_may_be_key, _QUERY_PART.finditer(query))
    user, _, password = login.partition(":")
    written = [password or user, *(_Name(part[2]) if _CHOOSING.fullmatch(part[1] or "") else part[2] for part in parts)]
    written += filter(None, map(_secret_in_path, _PATH_PART.finditer(address)))
    return [
        type(secret)(form) for secret in written if secret for form in {secret, unquote(secret), unquote_plus(secret)}
    ]


def _split_query(url: str) -> tuple[str, str]:
    address = re.split(r"[?#]", url, maxsplit=1)[0]
    return address, url[len(address) :]


def _may_be_key(part: re.Match[str]) -> bool:
    return not _HARMLESS_QUERY.fullmatch(part[0])


def hide_in_json(secrets: Iterable[str]) -> None:
    """From now on, under any name."""
    _in_bodies.update(secrets)


def redact_command(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """A command's words without their secrets, and those secrets."""
    kept, secrets, flag, given = list[str](), list[str](), "", 0
    for word in words:
        name, equals, value = word.partition("=")
        # vLLM takes several keys after one flag.
        is_another = flag.endswith("api-key") and word[:1] != "-" and not _could_be_words(word)
        if _names_secret(flag) and not word.startswith("--") and (not given or is_another):
            secrets += with_bare_token(word)
            kept.append(REDACTED)
        elif value and re.fullmatch(r"[\w-]+", name) and _names_secret(name) and not re.fullmatch(r"-[a-z]*c", flag):
            secrets += [*with_bare_token(value), *value.split()[:1]]
            kept.append(name + equals + REDACTED)
        else:
            kept.append(_redact_within(word, secrets))
        flag, given = (word, 0) if re.fullmatch(r"-[\w-]+", word) else (flag if word[:1] != "-" else "", given + 1)
    return kept, secrets


def _names_secret(name: str) -> bool:
    """`-hft` is llama.cpp's token for the hub."""
    return name == "-hft" or (is_secret_name(name) and not _ABOUT_SECRET.search(name))


def _redact_within(word: str, secrets: list[str]) -> str:
    """A word may be a script, JSON, a header or a URL."""
    for lead in reversed(list(_LEAD.finditer(word))):
        if _names_secret(lead[1] or lead[2]) and (value := _VALUE.match(word, lead.end())):
            group = 2 if value[1] else 4
            secrets += with_bare_token(value[group])
            word = word[: value.start(group)] + REDACTED + word[value.end(group) :]
    for url in re.findall(r"""\w+://[^\s"']+|[\w.-]+:\d+/[^\s"']+""", word):
        if held := [secret for secret in secrets_in_url(url) if not is_redacted(secret)]:
            secrets += held
            word = word.replace(url, redact_url(url))
    secrets += _KNOWN_KEY.findall(word)
    return _KNOWN_KEY.sub(REDACTED, word)


def redact_json(value: Any) -> Any:
    """A copy of a JSON value without what its secret-looking fields hold, and without the secrets of its URLs."""
    return _redacted(value, [])


def secrets_in_json(value: Any) -> list[str]:
    _redacted(value, secrets := list[str]())
    return secrets


def _redacted(value: Any, secrets: list[str], *, declares: bool = False) -> Any:
    """Adds to `secrets` what it leaves out. `declares` is for the parts of a JSON Schema."""
    if isinstance(value, str) and (
        held := [secret for secret in _in_bodies if secret in value] + [value] * (value == REDACTED)
    ):
        secrets += held
        return REDACTED
    if isinstance(value, str) and _URL.fullmatch(value):
        secrets += secrets_in_url(value)
        return redact_url(value)
    if isinstance(value, str) and (
        held := [secret for name, secret in _ASSIGNMENT.findall(value) if is_secret_name(name)]
    ):
        secrets += held
        return REDACTED
    if isinstance(value, list):
        return [_redacted(item, secrets) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, item in value.items():
        # A schema's `author` or `key_points` only describes a reply, whose text must stay whole.
        meant = str(value.get("name")) if name == "value" else name
        is_secret = is_secret_name(meant) and not _ORDINARY_FIELD.search(meant)
        if is_secret and not (declares and isinstance(item, dict)) and (held := _texts_in(item)):
            secrets += held
            kept[name] = REDACTED
        else:
            kept[name] = _redacted(item, secrets, declares=name in _DECLARING)
    return kept


def _texts_in(value: Any) -> list[str]:
    """A name within a secret field may be the secret itself, unless it is a mere word."""
    if isinstance(value, dict):
        return _texts_in([*value.values(), *(name for name in value if not _could_be_words(name))])
    if isinstance(value, list):
        return [text for item in value for text in _texts_in(item)]
    return [] if value is None or isinstance(value, bool) else with_bare_token(str(value))


def with_bare_token(secret: str) -> list[str]:
    """A server may echo `Bearer KEY` without its first word."""
    return [secret, *secret.split()[1:][-1:]]


class Scrubber:
    """Removes known secrets from text that a server sent, since servers echo them in errors."""

    def __init__(self, secrets: Iterable[str]) -> None:
        kept = [secret for secret in secrets if len(secret) >= SHORTEST_SECRET]
        self._secrets, self._unlike_words = _spellings(kept), _spellings(unlike_words(kept))
        keys = [secret for secret in kept if not isinstance(secret, _Identifier)]
        self._keys, self._keys_unlike_words = _spellings(keys), _spellings(unlike_words(keys))

    def __call__(self, message: str) -> str:
        """For an error or another message, which may have been cut short in the middle of a secret."""
        for secret in self._secrets:
            message = message.replace(secret, REDACTED)
        for secret in self._secrets:
            start = message.find(secret[:SHORTEST_SECRET], -len(secret))
            if start >= 0 and secret.startswith(message[start:]):
                message = message[:start] + REDACTED
        return message

    def holds_a_key(self, value: str) -> bool:
        return value.strip() in self._keys or any(key in value for key in self._keys_unlike_words)

    def encoded(self, *, is_speech: bool) -> list[bytes]:
        """The secrets that would be removed, for text that is not decoded."""
        return [secret.encode(errors="replace") for secret in (self._unlike_words if is_speech else self._secrets)]

    def from_speech(self, text: str) -> str:
        """For a prompt or a model's reply, where a placeholder key such as "ollama" is an ordinary word."""
        for secret in self._unlike_words:
            text = text.replace(secret, REDACTED)
        return text


def unlike_words(secrets: Iterable[str]) -> list[str]:
    """Those that a model would not say by itself."""
    return [secret for secret in secrets if not isinstance(secret, _Name) and not _could_be_words(secret)]


def _spellings(secrets: Iterable[str]) -> list[str]:
    forms = {
        form
        for secret in secrets
        for form in (secret, quote(secret, safe=""), secret.replace("/", "\\/"), json.dumps(secret)[1:-1])
    }
    return sorted(forms, key=len, reverse=True)


def _could_be_words(secret: str) -> bool:
    return len(secret) < 16 and not re.search(r"\d.*[A-Za-z]|[A-Za-z].*\d|\d{9}", secret)
