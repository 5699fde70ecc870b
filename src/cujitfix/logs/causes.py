"""Words a matched signature as a finding."""

import re
from typing import Any

from cujitfix.findings import ERROR, WARNING, Finding
from cujitfix.inventory.driver import STUB_FIX
from cujitfix.logs.matching import Match
from cujitfix.logs.shared_memory import shared_memory_finding
from cujitfix.releases import Version, first_with_ptx
from cujitfix.remedies import (
    CAME_LATE,
    DRIVER,
    MAY_CURE,
    Activate,
    ByHand,
    Examine,
    InstallSystemPackage,
    Remedy,
    UseBuild,
)
from cujitfix.repair.wording import worded

_KEEP_ONE = "Uninstall them all, then install the one for your CUDA major."
_CURE = Activate(MAY_CURE)
_TOOLKIT = UseBuild("gives it a toolkit that fits")
_HOST = UseBuild("finds or fetches a g++ that nvcc accepts")
_PROGRAM_FIX = (_TOOLKIT, _CURE, "Unset a CUDA_HOME or TRITON_PTXAS_PATH that names the wrong one.")

# The summary, and the fix or its remedies. Text in [[ ]] is left out when a fact that it names is not known.
WORDINGS: dict[str, tuple[str, str | tuple[Remedy | str, ...]]] = {
    "cmake-target": ("CMake did not find one of CUDA's libraries[[, {target}]].", (UseBuild("fetches it"),)),
    "isolated": (
        "The build ran in an environment of its own, which has no PyTorch.",
        ("Install PyTorch first, and pass --no-build-isolation.", UseBuild("builds against the installed PyTorch")),
    ),
    "killed": (
        "A compiler was killed, most likely for want of memory.",
        "Set MAX_JOBS=1, or another number below the last. `cujitfix build --arch native` also needs less.",
    ),
    "new-glibc": ("CUDA's headers clash with those of this system's newer glibc.", (UseBuild("mends that"), _CURE)),
    "cpu-build": ("The package is a CPU-only build.", (Examine("names the build for this GPU, and its command"),)),
    "no-provider": (
        "onnxruntime has no CUDA provider: it is the CPU-only build, or that has overwritten onnxruntime-gpu.",
        (Examine("tells which, and gives the command"),),
    ),
    "wrong-build": (
        "An extension[[, {package},]] was built for another PyTorch than the one that is installed.",
        (Examine("names it, and the version that fits"),),
    ),
    "old-libstdc++": (
        "The libstdc++ that was loaded is older than the code needs[[ ({needed})]].",
        "In a conda environment, run `conda install -c conda-forge libstdcxx-ng`. Elsewhere, rebuild the code here.",
    ),
    "system-too-old": (
        "This system's glibc is older than the code needs[[ ({needed})]].",
        "Rebuild the package here with `cujitfix build`, or use an older release of it, or a container.",
    ),
    "system-library": (
        "A library that comes from the system, and in no wheel, was not found.",
        ("Install it with the system's package manager.", Examine("gives the command, for a GPU package")),
    ),
    "gpu-hidden": ("The program could not use any GPU.", (Examine("on that machine names the cause"),)),
    "driver-stub": (
        "The program loaded a stub libcuda, which is made only for linking, instead of the driver.",
        STUB_FIX,
    ),
    "driver-mismatch": (
        "The CUDA driver library does not belong to the kernel module that is running.",
        "Reboot if the driver was just updated. Otherwise take any cuda/compat folder out of LD_LIBRARY_PATH and "
        "/etc/ld.so.conf.d, then run ldconfig.",
    ),
    "driver-too-old": (
        "The NVIDIA driver[[, which supports CUDA {driver},]] is older than the program's CUDA, or is missing.",
        "Update the driver, or install builds for the CUDA major that nvidia-smi shows.",
    ),
    "driver-call": (
        "The NVIDIA driver lacks a function that the program asked for. Most often the driver is too old.",
        "Update the driver. If it is recent already, update the package.",
    ),
    "driver-jit-missing": (
        "The driver's PTX compiler library (libnvidia-ptxjitcompiler or libnvidia-nvvm) is missing.",
        "Install the whole driver. In a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
    ),
    "builtins-not-found": (
        "NVRTC could not open its builtins library[[, {file}]]: it does not look in its own folder.",
        (_CURE,),
    ),
    "linker-too-old": (
        "A library needs a newer nvJitLink[[ ({needed} or later)]] than the one that was loaded first.",
        (_CURE,),
    ),
    "cusparse": ("cuSPARSE did not load. The usual cause is an older nvJitLink on LD_LIBRARY_PATH.", (_CURE,)),
    "linker-older-than-code": (
        "nvJitLink was given code from a newer compiler than itself.",
        (_CURE, "For gs-madrona, the lasting fix is 0.0.9 or later."),
    ),
    "library-mismatch": (
        "A CUDA library[[, {file},]][[ ({library})]] is there, but is another version than the program was built for.",
        (_CURE, "The wrong copy is often in a folder on LD_LIBRARY_PATH."),
    ),
    "nvvm-not-found": ("libNVVM or its libdevice was not found.", (_CURE,)),
    "library-not-found": (
        "A CUDA library[[, {file},]] was not found.",
        (_CURE, Examine("lists what is here")),
    ),
    "or-dependency": (
        "A CUDA library[[, {file},]] did not load: either it or a library that it needs was not found.",
        "If the file is there, put the folders of the libraries that it needs on PATH (for cuDNN: cuBLAS and "
        "zlibwapi.dll), and install the Visual C++ runtime. If not, install it.",
    ),
    "link-time": (
        "The host linker did not find a CUDA library[[ ({file})]].",
        "For Triton's -lcuda, put `import cujitfix` first. Otherwise put the folder that holds it in LIBRARY_PATH "
        "(LIB on Windows): for -lcuda, a toolkit's lib64/stubs will do.",
    ),
    "no-driver": (
        "The NVIDIA driver's library was not found.",
        (InstallSystemPackage(DRIVER),),
    ),
    "empty-driver": (
        "The NVIDIA driver's library is an empty file, as in an image that was saved from a running GPU container.",
        "Start the container with GPU access, or delete that file from the image. Elsewhere, reinstall the driver.",
    ),
    "nvrtc-stub": (
        "The program loaded a stub NVRTC, which is made only for linking, instead of the library.",
        "Take the toolkit's stubs folder out of LD_LIBRARY_PATH.",
    ),
    "ptx-too-new": (
        "The driver is older than the compiler[[ (CUDA {compiler})]] that wrote this PTX, and cannot read it.",
        "Update the driver, compile to a cubin, or use a compiler no newer than the CUDA that nvidia-smi shows.",
    ),
    "arch-unsupported": (
        "The compiler does not know this GPU's architecture[[, {arch}]].",
        (
            "Use a CUDA release that does: 12.8 or later for Blackwell, 12.9 or earlier before Turing.",
            Examine("names one"),
        ),
    ),
    "ptx-for-target": (
        "The compiler chose a PTX version that is too old for this GPU[[ ({arch})]]. Either the compiler does not know "
        "the GPU, or it took the version from an old ptxas.",
        "Update the package that compiles, and unset a TRITON_PTXAS_PATH or CUDA_HOME that names an old toolkit.",
    ),
    "no-kernel-image": (
        "The package was built without code for this GPU[[ ({arch})]].",
        "Install a build for it, or rebuild with its architecture listed. For PyTorch, Blackwell needs a cu128 or "
        "later build, and GPUs before Turing a cu126 one. No preload can cure this.",
    ),
    "gpu-refused": (
        "The package says that it has no code for this GPU.",
        "Install a build that supports the GPU, or turn off the feature that needs another. No preload can cure this.",
    ),
    "header-not-found": (
        "CUDA's headers[[ ({header})]] were not found.",
        (_CURE,),
    ),
    "header-mismatch": (
        "The CUDA headers belong to another release than the compiler.",
        (
            "Install the headers of NVRTC's own release, and unset a CUDA_HOME or CUDA_PATH that names another.",
            Examine("shows both versions"),
        ),
    ),
    "old-headers": (
        "CUDA's headers lack a name[[, {name},]] that the code uses. They are probably too old.",
        "Use the headers of a newer CUDA release, and check that CUDA_HOME and the include path name no other.",
    ),
    "host-compiler": (
        "No C or C++ compiler was found, and the package needs one.",
        (
            "Install gcc and g++ (build-essential on Debian and Ubuntu), or on Windows the Visual Studio Build Tools.",
            _HOST,
        ),
    ),
    "python-headers": (
        "Python's headers (Python.h) were not found, and the package compiles against them at run time.",
        "Install those of this Python: python3-dev on Debian and Ubuntu, python3-devel on Fedora.",
    ),
    "host-too-new": (
        "The C++ compiler is newer than this nvcc supports.",
        (_HOST, "Or use a newer nvcc, or install an older g++ and name it in CC and CXX, or in nvcc's -ccbin."),
    ),
    "offline-compiler": (
        "A CUDA compiler program[[, {program},]] is missing, or too old[[ for {arch}]].",
        _PROGRAM_FIX,
    ),
    "new-ptxas": (
        "Triton was given a ptxas of a later CUDA major than it knows.",
        "Unset TRITON_PTXAS_PATH, point it at a ptxas of CUDA 12, or update Triton to 3.5 or later.",
    ),
    "no-cicc": ("nvcc did not find cicc, the compiler that it runs. The toolkit is probably incomplete.", _PROGRAM_FIX),
    "other-toolkit": (
        "The CUDA toolkit that builds extensions (nvcc) is another release than PyTorch was built with.",
        _PROGRAM_FIX,
    ),
    "old-cuda": (
        "The package says that it needs a newer CUDA. The toolkit that it found (nvcc) is probably too old.",
        _PROGRAM_FIX,
    ),
    "ptx-library": (
        "The PTX compiler library (nvPTXCompiler) was given PTX from a newer compiler than itself.",
        "Update the package that holds it, or write the PTX with a CUDA release no newer than that package's.",
    ),
    "nvlink": (
        "The program nvlink is older than the ptxas whose code it was given. They come from different installs.",
        "Put the newer toolkit's bin folder first on PATH, or take the older one off it. No preload changes a program.",
    ),
    "duplicate-symbol": (
        "Two link inputs define the same symbol[[, {symbol}]].",
        "Define it once, or mark it inline or static.",
    ),
    "undefined-symbol": (
        "Device code uses a symbol[[, {symbol},]] that nothing defines.",
        "Link in the code that defines it. Compile every part to LTO-IR, or with -rdc=true.",
    ),
    "invalid-option": (
        "The compiler or linker refused an option[[: {option}]].",
        "Correct it. It may need another CUDA release.",
    ),
    "lto-off": ("nvJitLink was given LTO-IR without the -lto option.", "Link with -lto, or compile that input to PTX."),
    "duplicate-packages": (
        "Several builds of CuPy[[ ({packages})]] are installed, and they overwrite each other's files.",
        _KEEP_ONE,
    ),
    "duplicate-builds": (
        "Several builds of one package or library are installed.",
        _KEEP_ONE,
    ),
    "already-loaded": ("The wrong copy of a library was loaded before cujitfix could choose.", (Activate(CAME_LATE),)),
    "mathdx-failed": (
        "libmathdx failed to build a tile operation, and this log does not show why.",
        "Run the program under `cujitfix run --`, or put `import cujitfix` first, to get the reason. "
        "LIBMATHDX_LOG_LEVEL=1 prints libmathdx's own log.",
    ),
    "needs-arch": (
        "The code uses an instruction[[ ({feature})]] that its target lacks[[: it needs {arch} or later]].",
        "If the GPU is that new, compile for it. If not, use another type or code path, such as float16 for bfloat16.",
    ),
    "source-error": (
        "The CUDA source does not compile[[: it includes {header}, which was not found]].",
        "Correct the source.",
    ),
}
# Programs look for these at start-up, warn, and carry on without them.
_OFTEN_HARMLESS = {"library-not-found", "nvvm-not-found", "offline-compiler"}
_MISSING_HEADER_FIX = (
    "Pass that header or its folder to the compiler. NVRTC has no host headers: use <cuda/std/...> for those."
)


def _fill(template: str, facts: dict[str, Any]) -> str:
    def optional(part: re.Match[str]) -> str:
        return part[1].format_map(facts) if all(name in facts for name in re.findall(r"{(\w+)}", part[1])) else ""

    return re.sub(r"\[\[(.*?)\]\]", optional, template)


def _derived(raw: dict[str, str]) -> dict[str, Any]:
    facts: dict[str, Any] = {name: value for name, value in raw.items() if name not in ("major", "minor", "found")}
    if "major" in raw:
        facts["needed"] = f"{raw['major']}.{raw['minor']}"
    if "found" in raw:
        facts["driver"] = str(Version.unpack(int(raw["found"])))
    if "ptx" in raw and (compiler := first_with_ptx(tuple(map(int, raw["ptx"].split("."))))):
        facts["compiler"] = str(compiler)
    if "file" in raw:
        facts["file"] = raw["file"].rstrip(".")
    facts |= {name: raw[name].lower() for name in ("program", "library") if name in raw}
    if "line" in raw:
        facts["line"] = int(raw["line"])
    if "packages" in raw:
        facts["packages"] = ", ".join(filter(None, raw["packages"].split(",")))
    return facts


def finding_for(match: Match) -> Finding | None:
    signature = match.signature
    if signature.code == "shared-memory":
        finding = shared_memory_finding(match.facts, signature.wording)
    else:
        facts = _derived(match.facts | dict([signature.implies] if signature.implies else []))
        summary, fix = WORDINGS[signature.wording or signature.code]
        if signature.code == "source-error" and "header" in facts:
            fix = _MISSING_HEADER_FIX
        remedies = [
            ByHand(each) if isinstance(each, str) else each for each in ((fix,) if isinstance(fix, str) else fix)
        ]
        finding = worded(Finding(signature.code, _fill(summary, facts), facts=facts, remedies=tuple(remedies)))
    certain = signature.certain and not (match.warned and signature.code in _OFTEN_HARMLESS)
    return finding and finding._replace(certain=certain, severity=WARNING if match.warned else ERROR)
