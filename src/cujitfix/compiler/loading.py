"""Loads a Code onto the GPU through cuda-bindings. This is the one place that calls cuInit in the caller's process."""

from typing import Any, Protocol

from cujitfix.compiler import arguments
from cujitfix.errors import CujitError
from cujitfix.findings import Finding
from cujitfix.releases import Arch, Version

_NOT_FOUND, _NO_BINARY_FOR_GPU, _UNSUPPORTED_PTX = 500, 209, 222
_LOG_BYTES = 16 << 10
# The driver's status: the finding's code, summary and fix.
_REFUSALS = {
    34: ("driver-stub", "The libcuda that was loaded is a stub.", "Take the stubs folder out of LD_LIBRARY_PATH."),
    100: ("no-driver", "The driver sees no GPU.", "Check CUDA_VISIBLE_DEVICES, and that a container has GPU access."),
    221: ("driver-jit-missing", "The driver's PTX compiler is missing.", "Compile to a cubin, which needs none."),
    803: ("driver-mismatch", "libcuda does not belong to the running kernel module.", "Run `cujitfix doctor`."),
    804: ("driver-mismatch", "This GPU cannot use a forward-compatible libcuda.", "Run `cujitfix doctor`."),
}


class Loadable(Protocol):
    """What loading reads of a Code."""

    @property
    def data(self) -> bytes: ...
    @property
    def kind(self) -> str: ...
    @property
    def arch(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def lowered_names(self) -> dict[str, str]: ...
    @property
    def producer(self) -> Version: ...


class LoadError(CujitError):
    """The driver refused the code, or there is no GPU to load it on."""


def _error(code: str, summary: str, fix: str, log: str = "", **facts: object) -> LoadError:
    return LoadError([Finding(code, summary, fix, facts)], log)


def _refusal(status: Any, log: str = "") -> LoadError:
    general = ("load-failed", f"The driver answered {status.name}.", "Run `cujitfix doctor`, which tries a launch.")
    return _error(*_REFUSALS.get(int(status), general), log, status=int(status))


def _value(answer: tuple[Any, ...]) -> Any:
    """cuda-bindings gives the status first."""
    if int(answer[0]):
        raise _refusal(answer[0])
    return answer[-1]


def _started_driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise _error("import-failed", f"cuda-bindings cannot be imported: {error}", "Reinstall it.") from error
    try:
        _value(driver.cuInit(0))
    except RuntimeError as error:
        fix = "Install the driver. In a container, start it with GPU access."
        raise _error("no-driver", "The NVIDIA driver's library could not be loaded.", fix, str(error)) from None
    return driver


def _gpu_arch(driver: Any) -> Arch:
    device, attributes = _value(driver.cuCtxGetDevice()), driver.CUdevice_attribute
    major = _value(driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
    minor = _value(driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
    return Arch(major * 10 + minor)


def _load_error(driver: Any, code: Loadable, status: Any, log: str) -> LoadError:
    if int(status) == _NO_BINARY_FOR_GPU:
        gpu = str(_gpu_arch(driver))
        summary = f"{code.name} was built for {code.arch}, which this GPU ({gpu}) cannot run."
        return _error("no-kernel-image", summary, f'Compile it with arch="{gpu}".', log, arch=code.arch, gpu=gpu)
    if int(status) == _UNSUPPORTED_PTX:
        newest = str(Version.unpack(_value(driver.cuDriverGetVersion())))
        summary = f"{code.name} is PTX from CUDA {code.producer}, and the driver reads PTX only up to CUDA {newest}."
        fix = 'Compile it with output="cubin", or update the driver.'
        return _error("ptx-too-new", summary, fix, log, compiler=str(code.producer), driver=newest)
    return _refusal(status, log)


class Module:
    """Code that is loaded in one CUDA context. It stays loaded until `unload`, so its kernels outlive this object."""

    def __init__(self, code: Loadable) -> None:
        if code.kind == "ltoir":
            raise arguments.refuse(f"{code.name} is LTO-IR, which the driver cannot load.", "Link it first.")
        driver = _started_driver()
        if not int(_value(driver.cuCtxGetCurrent())):
            _value(driver.cuCtxSetCurrent(_value(driver.cuDevicePrimaryCtxRetain(_value(driver.cuDeviceGet(0))))))
        log, option = bytearray(_LOG_BYTES), driver.CUjit_option
        names = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        status, handle = driver.cuModuleLoadDataEx(code.data + b"\0", len(names), names, [log, len(log)])
        if int(status):
            raise _load_error(driver, code, status, log.partition(b"\0")[0].decode("utf-8", "replace"))
        self._driver, self._code = driver, code
        self.handle: Any = handle  # a CUmodule, or None once it is unloaded

    def kernel(self, name: str) -> Any:
        """A CUfunction for cuLaunchKernel. `name` is one of the name expressions, or the kernel's symbol."""
        if self.handle is None:
            raise arguments.refuse(f"{self._code.name} has been unloaded.", "Load it again.")
        symbol = self._code.lowered_names.get(arguments.word(name, "A kernel's name"), name)
        answer = self._driver.cuModuleGetFunction(self.handle, symbol.encode("utf-8", "surrogateescape"))
        if int(answer[0]) == _NOT_FOUND:
            fix = 'Declare it extern "C", or list it in name_expressions when compiling.'
            raise _error("undefined-symbol", f"{self._code.name} has no kernel named {name}.", fix, symbol=name)
        return _value(answer)

    def unload(self) -> None:
        """Frees its memory on the GPU. Its kernels must not be launched afterwards."""
        handle, self.handle = self.handle, None
        if handle is not None:
            _value(self._driver.cuModuleUnload(handle))
