"""A workload whose rules are another's says so itself, and the general code needs no name for it."""

import json

from support import cli, findings, run
from support.planted import reply
from support.responses import whole


def test_a_prescribed_run_is_not_resumed_nor_told_to_change_its_length(simulator):
    result = run(simulator)
    assert "--requests" in findings(result.summary)["too_few_requests"]["next_step"]
    manifest = json.loads((path := result.folder / "manifest.json").read_text())
    manifest["workload"]["prescribed"], manifest["spec"]["requests"] = True, 2
    manifest["outcome"]["stopped"] = "signal"
    path.write_text(json.dumps(manifest))
    summary = json.loads(cli("report", result.folder, "--json").stdout)
    assert "a full run" in findings(summary)["too_few_requests"]["next_step"]
    assert "only in one piece" in cli("resume", result.folder).stderr


def test_a_prescribed_run_is_told_of_no_flag_that_its_command_lacks(mock):
    server = mock(lambda request: reply(request, tokens=4) if request.number else [whole({}, status=429)])
    result = run(server, output_tokens=64, requests=8)
    kinds = ("output_length", "requests_failed")
    assert all("--" in findings(result.summary)[kind]["next_step"] for kind in kinds)
    manifest = json.loads((path := result.folder / "manifest.json").read_text())
    manifest["workload"]["prescribed"] = True
    path.write_text(json.dumps(manifest))
    found = findings(json.loads(cli("report", result.folder, "--json").stdout))
    assert not any("--" in found[kind]["next_step"] for kind in kinds)
