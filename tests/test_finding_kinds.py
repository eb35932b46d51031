"""The table of findings has exactly the kinds that the source makes."""

import ast

from finding_kinds import BY_SUBJECT, FAILURES
from support import ROOT

from infermeter.decisions.arena import ratings
from infermeter.decisions.watch import wording
from infermeter.energy import findings as energy
from infermeter.model import records
from infermeter.model.finding import USUAL_DOUBTS
from infermeter.studies.calibrate import summary as calibration

SOURCE = ROOT / "src/infermeter"
DECLARED = [kind for kinds in BY_SUBJECT.values() for kind in kinds]
# Where a kind is not written out: the file, the expression, and all that it can be.
COMPUTED = {
    ("analysis/findings/routes.py", "TEMPERATURE_REFUSED"): [records.TEMPERATURE_REFUSED],
    ("decisions/arena/ratings.py", "kind"): ratings._UNRATED,
    ("decisions/watch/wording.py", "short.kind"): wording._SHORTFALLS,
    ("energy/findings.py", "f'meter_{trouble}'"): [f"meter_{trouble}" for trouble in energy._NEXT_STEPS],
    ("studies/calibrate/summary.py", "kind"): [own[0] for own in calibration._FINDINGS.values()],
    ("tasks/findings.py", "kind"): [],  # The calls of its local `finding` name them.
}
# The terminal's line that names the findings for which it has no room.
NOT_A_FINDING = "more"


def calls(*names):
    for file in SOURCE.rglob("*.py"):
        if any(f"{name}(" in file.read_text() for name in names):
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.Call) and ast.unparse(node.func) in names:
                    yield str(file.relative_to(SOURCE)), node


def made():
    """Each kind, with the call that makes it."""
    for file, call in calls("Finding", "finding"):
        kind = call.args[0] if call.args else next(own.value for own in call.keywords if own.arg == "kind")
        for name in [kind.value] if isinstance(kind, ast.Constant) else COMPUTED[file, ast.unparse(kind)]:
            yield name, call


def test_each_kind_that_is_made_is_declared_once_and_no_other():
    assert sorted(kind.name for kind in DECLARED) == sorted({name for name, _ in made()} - {NOT_A_FINDING})


def test_a_kind_that_casts_doubt_declares_its_effect():
    doubting = {name for name, call in made() if len(call.args) > 5 or any(own.arg == "doubt" for own in call.keywords)}
    assert len(doubting) > 20
    assert (doubting | USUAL_DOUBTS.keys()) - {kind.name for kind in DECLARED if kind.effect} == set()


def test_each_error_of_a_reply_is_a_declared_failure():
    raised = {call.args[0].value for _, call in calls("ReplyError") if isinstance(call.args[0], ast.Constant)}
    assert "malformed" in raised and raised - FAILURES.keys() == set()
