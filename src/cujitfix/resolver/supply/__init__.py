"""Decides about every other part that a consumer needs. docs/development/supplying.md states the rules."""
