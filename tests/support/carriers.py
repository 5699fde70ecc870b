"""Small packages that are linked to a real NVRTC or nvJitLink, which they carry or find in NVIDIA's wheels."""

import shutil

from support import downloads
from support.machine import link_or_copy

CALLS = {
    "nvrtc": "nvrtcVersion nvrtcCreateProgram nvrtcCompileProgram nvrtcGetLTOIRSize nvrtcGetLTOIR".split(),
    "nvjitlink": "nvJitLinkCreate nvJitLinkAddData nvJitLinkComplete".split(),
}
STEMS = {"nvrtc": "libnvrtc", "nvjitlink": "libnvJitLink"}
PLAIN, HASHED, WHEELS = "plain", "hashed", "wheels"
_EXTENSION = "libcaffe2_nvrtc.so"  # PyTorch's name for it


def _libraries(kind, release):
    return next(downloads.unpacked(getattr(downloads, kind)(release)).glob("nvidia/*/lib"))


def _renamed(kind, release):
    """As auditwheel does it: the file and the soname get a hash, and the symbols keep their versions."""
    name = f"{STEMS[kind]}-b51b459d.so.{release[:2]}"

    def build(folder):
        shutil.copy(_libraries(kind, release) / f"{STEMS[kind]}.so.{release[:2]}", folder / name)
        patchelf = next(downloads.unpacked("patchelf").glob("*/scripts/patchelf"))
        downloads.check(patchelf, "--set-soname", name, folder / name)

    return downloads.once(f"renamed/{kind}-{release}", build) / name


def _folder(release, kinds, copies, tag):
    """The extension has a pointer to each function, which the loader fills in as it would for a call."""

    def build(folder):
        source, linked, search = "", [], ["$ORIGIN"]
        for kind in kinds:
            libraries = _libraries(kind, release)
            library = _renamed(kind, release) if copies == HASHED else libraries / f"{STEMS[kind]}.so.{release[:2]}"
            linked.append(library)
            if copies == WHEELS:
                search.append(f"$ORIGIN/../../nvidia/{libraries.parent.name}/lib")
            else:
                for file in (library, *(libraries.glob("libnvrtc-builtins.so.*") if kind == "nvrtc" else ())):
                    link_or_copy(file, folder / file.name)
            for call in CALLS[kind]:
                symbol = call if kind == "nvrtc" else f"__{call}_{release.replace('.', '_')}"
                source += f"int {symbol}(); void *own_{call} = {symbol};\n"
        (folder / "extension.c").write_text(source)
        flags = f"-Wl,--{'disable' if tag == 'RPATH' else 'enable'}-new-dtags,-rpath,{':'.join(search)}"
        downloads.check("gcc", "-shared", "-fPIC", flags, folder / "extension.c", *linked, "-o", folder / _EXTENSION)

    return downloads.once(f"carriers/{release}-{'-'.join(kinds)}-{copies}-{tag}", build)


def install_carrier(site, name, release, kinds=("nvrtc",), copies=PLAIN, tag="RPATH"):
    """Importing the package loads its extension. Under the name torch, it has a row in the catalog."""
    package = site / name
    shutil.copytree(_folder(release, kinds, copies, tag), package / "lib", copy_function=link_or_copy)
    (package / "version.py").write_text(f"cuda = {release!r}\n")
    (package / "__init__.py").write_text(f"import ctypes\nextension = ctypes.CDLL(__path__[0] + '/lib/{_EXTENSION}')\n")
    metadata = site / f"{name}-2.7.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.7.0\n")
    files = sorted(path.relative_to(site) for path in package.rglob("*") if path.is_file())
    (metadata / "RECORD").write_text("".join(f"{file},,\n" for file in files))
