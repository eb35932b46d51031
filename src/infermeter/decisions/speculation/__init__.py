"""Measures what speculative decoding gains."""
