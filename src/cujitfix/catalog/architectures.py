"""The shared memory of each GPU architecture."""

# The most that one block can opt in to.
_SHARED_KIB = {
    48: (35, 37, 50, 52, 53, 60, 61, 62),
    64: (75,),
    96: (70, 72),
    99: (86, 88, 89, 120, 121),
    163: (80, 87),
    227: (90, 100, 101, 103, 110),
}
SHARED_LIMITS = frozenset(kib * 1024 for kib in _SHARED_KIB)


def shared_bytes(arch: int) -> int | None:
    return next((kib * 1024 for kib, archs in _SHARED_KIB.items() if arch in archs), None)
