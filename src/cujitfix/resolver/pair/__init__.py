"""Chooses NVRTC and nvJitLink. docs/choosing.md states the rules."""
