"""A user's command, and all that it starts, ends with us."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from infermeter.children import child, tree
from infermeter.errors import InfermeterError

# A child in its own session, and an orphan in its own session with no environment. All ignore SIGTERM.
FAMILY = """
import os, signal, subprocess, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
own = subprocess.Popen(["sleep", "600"], start_new_session=True)
orphan = subprocess.check_output(["/bin/sh", "-c", "/bin/sleep 600 >&- & echo $!"], start_new_session=True, env={})
print(os.getpid(), own.pid, int(orphan), flush=True)
if sys.argv[1] == "stay":
    own.wait()
sys.exit(7)
"""
OWNER = """
import signal, sys
from infermeter.children import tree
signal.signal(signal.SIGINT, signal.default_int_handler)
with tree([sys.executable, "-c", sys.argv[1], "stay"], "it", stdout=None) as process:
    process.wait()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux hands orphans to their ancestor.")


def family_of(process):
    return [psutil.Process(int(pid)) for pid in process.stdout.readline().split()]


@on_linux
def test_leaving_ends_descendants_in_other_sessions():
    with tree([sys.executable, "-c", FAMILY, "stay"], "it") as process:
        family = family_of(process)
    assert [member.is_running() for member in family] == [False] * 3


@on_linux
def test_a_command_that_ends_takes_its_descendants_along_and_keeps_its_status():
    with tree([sys.executable, "-c", FAMILY, "go"], "it") as process:
        pids = process.stdout.read().split()
        assert process.wait() == 7
        assert [psutil.pid_exists(int(pid)) for pid in pids] == [False] * 3


@on_linux
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_us(number):
    with subprocess.Popen([sys.executable, "-c", OWNER, FAMILY], stdout=subprocess.PIPE) as owner:
        family = family_of(owner)
        owner.send_signal(number)
        owner.stdout.read()  # The keeper is the last to hold it.
    assert [member.is_running() for member in family] == [False] * 3


def test_a_command_may_clean_up_within_its_grace(tmp_path):
    script = "trap 'echo done > cleaned; exit 3' TERM; echo ready; while :; do sleep 1; done"
    with tree(["/bin/sh", "-c", script], "it", grace_s=120, cwd=tmp_path) as process:
        process.stdout.readline()
    assert (process.returncode, (tmp_path / "cleaned").read_text()) == (3, "done\n")


def test_streams_environment_and_a_fatal_signal_pass_through():
    with tree(["/bin/sh", "-c", 'read a; echo "$a $B"; kill -s KILL $$'], "it", env={"B": "two"}) as process:
        assert process.communicate(b"one\n")[0] == b"one two\n"
    assert process.returncode == -signal.SIGKILL


def test_a_missing_program_is_named():
    with (
        pytest.raises(InfermeterError, match="Cannot start the server: No such file"),
        tree(["/no/such"], "the server"),
    ):
        pass


@pytest.mark.parametrize("keeps_terminal", [True, False])
def test_a_child_has_its_own_group_and_stays_in_our_session_only_for_sudo(keeps_terminal):
    with child(["cat"], "cat", keeps_terminal=keeps_terminal) as process:
        assert os.getpgid(process.pid) == process.pid
        assert (os.getsid(process.pid) == os.getsid(0)) == keeps_terminal
