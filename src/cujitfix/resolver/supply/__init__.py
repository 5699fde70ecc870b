"""Decides about every other part that a consumer needs. docs/supplying.md states the rules."""
