"""Examines this machine, in child processes, so that even a crash becomes a finding."""

DEFAULT_SECONDS = 180  # for each child
OWN_STEPS = ("compile", "link", "launch")  # of cujitfix's own kernel
# A package's outcomes.
WORKS, NEEDS_CUJITFIX, FAILS, NOT_TESTED = "works", "needs-cujitfix", "fails", "not-tested"
