"""Runs `FILE.py:FUNCTION` as an agent, in a process of its own. It imports nothing of infermeter."""

import inspect
import json
import os
import sys
from importlib import util
from pathlib import Path

# On standard output, between what the function printed and what it returned.
ANSWER_FOLLOWS = b"\0infermeter: the answer\0"


def main() -> None:
    path, name = Path(sys.argv[1]), sys.argv[2]
    sys.argv[:] = [str(path)]
    sys.path.insert(0, str(path.parent))
    spec = util.spec_from_file_location("users_agent", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(function := getattr(module, name, None)):
        sys.exit(f"{path} has no function {name}")
    prompt, row = sys.stdin.buffer.read().decode(), Path(os.environ["INFERMETER_TASK_FILE"]).read_bytes()
    parameters = inspect.signature(function).parameters.values()
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    needed = sum(each.default is each.empty for each in positional)
    answer = function(*[prompt, json.loads(row)][: needed or min(1, len(parameters))])
    if inspect.iscoroutine(answer):
        import asyncio

        answer = asyncio.run(answer)
    if answer is not None:
        sys.stdout.flush()
        text = json.dumps(answer, default=str) if isinstance(answer, dict | list) else str(answer)
        sys.stdout.buffer.write(ANSWER_FOLLOWS + text.encode(errors="replace"))


if __name__ == "__main__":
    main()
