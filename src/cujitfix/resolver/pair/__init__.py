"""Chooses NVRTC and nvJitLink. docs/development/choosing.md states the rules."""
