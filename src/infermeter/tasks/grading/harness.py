"""The script that runs beside a model's program in the sandbox. It is copied there, never imported.

It reads its job from job.json, and removes that file before the program starts.
"""

import builtins
import json
import os
import site
import sys
import types
from typing import Any

# LiveCodeBench's problems assume that these are imported, both as modules and name by name.
_ASSUMED = (
    "string re datetime collections heapq bisect copy math random statistics itertools functools operator io sys json "
    "builtins typing"
).split()


def main() -> None:
    with open("job.json", encoding="utf-8") as file:  # noqa: PTH123
        job = json.load(file)
    os.remove("job.json")  # noqa: PTH107
    sys.path.append(job["packages"])
    site.setquit()
    # Only a whole program runs as __main__. Elsewhere that block holds the model's own examples.
    module = types.ModuleType("__main__" if job["kind"] == "stdin" else "solution")
    sys.modules[module.__name__] = module
    names = module.__dict__
    if job["kind"] != "tests":
        _import_the_assumed(names)
    if job["kind"] == "stdin":
        exec(compile(job["code"], "solution.py", "exec"), names)
        return

    results, encode, leave = os.fdopen(os.dup(1), "w"), json.JSONEncoder(default=_plain).encode, os._exit
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    exec(compile(job["code"], "solution.py", "exec"), names)
    if job["kind"] == "tests":
        exec(compile(job["tests"], "tests.py", "exec"), names)
        value = None
    else:
        owner = names["Solution"]() if "Solution" in names else module
        value = getattr(owner, job["function"])(*job["arguments"])
    results.write(encode({job["mark"]: value}))
    results.flush()
    leave(0)


def _import_the_assumed(names: dict[str, object]) -> None:
    for name in _ASSUMED:
        exec(f"from {name} import *", names)
    names.update({name: builtins.__import__(name) for name in _ASSUMED})
    sys.setrecursionlimit(50_000)
    sys.set_int_max_str_digits(0)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return value.tolist()
    raise TypeError(f"the function returned a {type(value).__name__}")


if __name__ == "__main__":
    main()
