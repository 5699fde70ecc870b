"""Routes: the ways in which a copy can be reached. A consumer's search order is a list of them."""

ROOT = "root"  # under CUJITFIX_ROOT
WHEEL = "wheel"  # anywhere on sys.path
SITE = "site"  # a wheel in site-packages, where cuda-pathfinder looks
INTERPRETER = "interpreter"  # the conda environment of this Python, which its RPATH covers
CONDA = "conda"  # CONDA_PREFIX
LIBRARY_PATH = "library-path"
SYSTEM = "system"  # the loader's cache and default folders
CUDA_HOME = "cuda-home"
DEFAULT_TOOLKIT = "default-toolkit"  # that of the nvcc on PATH, or /usr/local/cuda
TOOLKIT = "toolkit"
STORE = "store"
NEIGHBOURS = "neighbours"  # a linker that the loader would give to the libraries beside it
OWN = "own"  # in a consumer's row: its own folders. Each consumer gets a route of its own for them

LOADER = (INTERPRETER, LIBRARY_PATH, SYSTEM)
RUNPATH = (LIBRARY_PATH, OWN, INTERPRETER, SYSTEM)  # LD_LIBRARY_PATH wins over a binary's RUNPATH
ENVIRONMENT = (WHEEL, INTERPRETER, CONDA)
# cuda-pathfinder's search steps. Within a step it takes the newest major.
PATHFINDER_STEPS = ((SITE,), (CONDA,), LOADER, (CUDA_HOME,))
PATHFINDER = tuple(route for step in PATHFINDER_STEPS for route in step)


def own(consumer: str) -> str:
    return f"bundled:{consumer}"
