"""Downloads from the Hugging Face hub, with errors that say what to do."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from infermeter.errors import InfermeterError, reason
from infermeter.model.manifest import FORMAT_VERSION

_ANSWER_WITHIN_S = 20


class Unreachable(InfermeterError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} Check the name and the network, or give a local path.")
        self.problem = problem


@contextmanager
def advising(advice: str) -> Iterator[None]:
    """Around the reading of data that we chose, whose name the user need not check."""
    try:
        yield
    except Unreachable as error:
        raise InfermeterError(f"{error.problem} Check the network. {advice}") from None
    except InfermeterError as error:
        raise InfermeterError(f"{error} {advice}") from None


def is_hub_id(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name))


def list_files(repo: str) -> list[str]:
    """The files of a model. If the hub cannot be asked, those that were downloaded before."""
    from huggingface_hub import HfApi

    try:
        with _explained(repo):
            info = HfApi().model_info(repo, timeout=_ANSWER_WITHIN_S)
        return [sibling.rfilename for sibling in info.siblings or []]
    except InfermeterError:
        if cached := _cached_files(repo):
            return cached
        raise


def download(repo: str, files: Sequence[str]) -> Path:
    """Fetch files of a model unless they are cached, showing progress. Returns their folder."""
    from huggingface_hub import hf_hub_download

    with _explained(repo):
        paths = [Path(hf_hub_download(repo, file)) for file in files]
    return paths[0].parents[files[0].count("/")]


def list_data(repo: str) -> tuple[str, list[str]]:
    """A data set's newest commit and its files. If the hub cannot be asked, what it said last time.

    The download cache would not do for that: some of a split's files could pass for all of them.
    """
    from huggingface_hub import HfApi, constants

    remembered = Path(constants.HF_ASSETS_CACHE, "infermeter", f"{repo.replace('/', '--')}.json")
    try:
        with _explained(repo, "data set"):
            info = HfApi().dataset_info(repo, timeout=_ANSWER_WITHIN_S)
    except InfermeterError:
        with suppress(OSError, ValueError, KeyError):
            listing = json.loads(remembered.read_bytes())
            return listing["commit"], listing["files"]
        raise
    commit, files = info.sha or "main", [sibling.rfilename for sibling in info.siblings or []]
    with suppress(OSError):
        remembered.parent.mkdir(parents=True, exist_ok=True)
        remembered.write_text(json.dumps({"format_version": FORMAT_VERSION, "commit": commit, "files": files}))
    return commit, files


def download_data(repo: str, commit: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _explained(repo, "data set"):
        return Path(hf_hub_download(repo, file, repo_type="dataset", revision=commit))


def _cached_files(repo: str) -> list[str]:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(repo, local_files_only=True, allow_patterns=[]))
    except (OSError, ValueError):
        return []
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


@contextmanager
def _explained(repo: str, kind: str = "model") -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        page = f"https://huggingface.co/{'' if kind == 'model' else 'datasets/'}{repo}"
        raise InfermeterError(f"{repo} is gated. Accept its terms at {page}, then set HF_TOKEN.") from None
    except errors.RepositoryNotFoundError:
        what = "neither a local path nor a model" if kind == "model" else f"not a {kind}"
        raise InfermeterError(f"'{repo}' is {what} on the hub. If it is private, set HF_TOKEN.") from None
    except errors.RemoteEntryNotFoundError as error:
        raise InfermeterError(f"{repo} has no file {error.response.url.path.rpartition('/')[2]}.") from None
    except Exception as error:  # The hub's HTTP library has changed between its releases.
        cause = reason(error).strip().partition("\n")[0].rstrip(".")
        raise Unreachable(f"Cannot get '{repo}' from the hub ({cause}).") from None
