"""Facts about GPUs: their shared memory, the kernels that they run, and forward compatibility."""

# The names of NVIDIA's data-centre GPUs. A few others work too.
FORWARD_COMPATIBLE = r"\b(Tesla|G?[ABHL]\d{1,3}[GS]?|[PV]100S?|T4G?)\b(?<!RTX A\d{3})"

# The driver series that a release of cuda-compat works on, as its own ELF note lists them.
FORWARD_DRIVERS = {(13, 2): (535, 570, 580, 590, 595)}
FIRST_TURING = 75  # cuDNN 9.11 dropped every GPU before it
_JETSONS = (53, 62, 72, 87, 101, 110)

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


def kernel_runs_on(kernel: int, arch: int) -> bool:
    """A cubin serves the later GPUs of its major, except for Jetsons, which take only their own."""
    return kernel == arch or (kernel < arch and kernel // 10 == arch // 10 and arch not in _JETSONS)
