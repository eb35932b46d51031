"""Checks the instrument: ordinary runs against a local server that logs the truth."""
