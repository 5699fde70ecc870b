"""Routes: the ways in which a copy can be reached. A consumer's search order is a list of them."""

from cujitfix.system import host

ROOT = "root"  # under CUJITFIX_ROOT
WHEEL = "wheel"  # anywhere on sys.path
SITE = "site"  # a wheel in site-packages, where cuda-pathfinder looks
PREFIX = "prefix"  # the conda environment of this Python, activated or not
INTERPRETER = "interpreter"  # the libraries in it that this Python's RPATH covers
CONDA = "conda"  # CONDA_PREFIX
LIBRARY_PATH = "library-path"
SYSTEM = "system"  # the loader's cache and default folders
PROGRAM_PATH = "program-path"  # a program on PATH
CUDA_HOME, CUDA_PATH = VARIABLES = ("CUDA_HOME", "CUDA_PATH")
NVCC = "nvcc"  # the toolkit of the nvcc on PATH
DEFAULT_TOOLKIT = "default-toolkit"  # /usr/local/cuda
CUDART = "cudart"  # the toolkit of the CUDA runtime that the loader finds
SYSTEM_TOOLKIT = "system-toolkit"  # the distribution's
TOOLKIT = "toolkit"  # any other
STORE = "store"
NEIGHBOURS = "neighbours"  # a linker that the loader would give to the libraries beside it

# These stand only in consumers' rows.
OWN = "own"  # its own folders. Each consumer gets a route of its own for them
FIRST_ROOT = "first-root"  # the first of its `roots` that is set. The later ones are never tried
MATCHING_WHEEL = "matching-wheel"  # a wheel, if it is of NVRTC's release

LOADER = (INTERPRETER, LIBRARY_PATH, SYSTEM)
RUNPATH = (LIBRARY_PATH, OWN, INTERPRETER, SYSTEM)  # LD_LIBRARY_PATH wins over a binary's RUNPATH
# On Windows, Python does not search PATH for what an extension module is linked to.
EXTENSION = (INTERPRETER, SYSTEM) if host.NAME == "windows" else LOADER
ENVIRONMENT = (WHEEL, PREFIX, CONDA)
# cuda-pathfinder's search steps. Within a step it takes the newest major. The last is not for NVRTC and nvJitLink.
PATHFINDER_STEPS = ((SITE,), (CONDA,), LOADER, (FIRST_ROOT,), (CUDART,))
PATHFINDER = tuple(route for step in PATHFINDER_STEPS for route in step)
PATHFINDER_ROOTS = (CUDA_PATH, CUDA_HOME)


def own(consumer: str) -> str:
    return f"bundled:{consumer}"
