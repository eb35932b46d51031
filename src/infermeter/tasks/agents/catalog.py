"""Finds the agent task that a spec names."""

from infermeter.tasks.agents import bfcl, research, support
from infermeter.tasks.agents.bfcl import edge
from infermeter.tasks.agents.custom import custom_suite
from infermeter.tasks.agents.suite import Suite

SUITES = {suite.name: suite for suite in (support.SUITE, research.SUITE, bfcl.SUITE, edge.SUITE)}


def find_suite(name: str) -> Suite:
    return SUITES.get(name) or custom_suite(name)
