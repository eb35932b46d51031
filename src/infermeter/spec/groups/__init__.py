"""The options, one module for each heading of `--help`.

Each has a dataclass of options, and `conflicts(spec)`, which maps a message to whether it applies.
Only a whole `Spec` is ever made, so they spare every command the time to generate their methods.
"""
