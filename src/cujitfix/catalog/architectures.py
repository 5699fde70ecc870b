"""Facts about GPUs: each architecture's shared memory, and which ones a forward-compatibility driver is for."""

# The names of NVIDIA's data-centre GPUs. A few others work too.
FORWARD_COMPATIBLE = r"\b(Tesla|G?[ABHL]\d{1,3}[GS]?|[PV]100S?|T4G?)\b(?<!RTX A\d{3})"

# The most that one block can opt in to.
_SHARED_KIB = {
    48: (35, 37, 50, 52, 53, 60, 61, 62),
    64: (75,),
    96: (70, 72),
    99: (86, 88, 89, 120, 121),
    163: (80, 87),
    227: (90, 100, 101, 103, 107, 110),
}
SHARED_LIMITS = frozenset(kib * 1024 for kib in _SHARED_KIB)


def shared_bytes(arch: int) -> int | None:
    return next((kib * 1024 for kib, archs in _SHARED_KIB.items() if arch in archs), None)
