"""Chooses another build of an installed package, for the driver and the GPUs."""

import re
from collections.abc import Iterator, Sequence

from cujitfix.catalog.architectures import kernel_runs_on
from cujitfix.catalog.rows import Build, Row
from cujitfix.releases import RELEASES, UNKNOWN, Version
from cujitfix.remedies import ChangePackages
from cujitfix.repair.requirements import nvidia_wheels_of
from cujitfix.system import distributions, host
from cujitfix.system.common import leading_version
from cujitfix.system.distributions import Distribution, Requirement

_MAJOR_OF_WHEEL = re.compile(r"nvidia-.+-cu(\d\d)")


def _runs_on(build: Build, arch: int, is_condas: bool) -> bool:
    if build.kernels is None or is_condas:  # conda-forge builds for every GPU that a major knows
        return any(release.major == build.major and arch in row.archs for release, row in RELEASES.items())
    processor = "aarch64" if host.PROCESSOR in ("aarch64", "arm64") else "x86_64"
    return any(kernel_runs_on(kernel, arch) for kernel in build.kernels[processor])


def _compiles_for(build: Build, archs: Sequence[int]) -> bool:
    """Kernels for sm_120 run on sm_121, but the NVRTC that comes with them may not know it."""
    return build.minor is None or RELEASES[Version((build.major, build.minor))].archs.issuperset(archs)


def _conda_specs(row: Row, build: Build) -> tuple[str, ...]:
    release = max(release for release in RELEASES if release.major == build.major)
    # Within the newest major, the solver picks a release that the package was built for.
    return (row.conda, f"cuda-version={build.major if release == max(RELEASES) else release}") if row.conda else ()


def _version_of(found: Distribution) -> Version:
    return leading_version(found.version.encode()) or UNKNOWN


class _Chooser:
    def __init__(self, row: Row, installed: dict[str, Distribution], members: list[str]) -> None:
        self.row, self.installed, self.members = row, installed, members
        self.version = _version_of(installed[members[0]])
        self.is_condas = bool(row.conda) and installed[members[0]].installer() == "conda"

    def nearest_version(self, build: Build) -> Version:
        """The installed one, if the table has it. Where the table merely ends, the index is trusted to go on."""
        if build.versions is None:
            return self.version
        first, last = build.versions
        goes_on = last == max(each.versions[1] for each in self.row.builds if each.versions)
        if self.version.release < first:
            return Version(first)
        return self.version if goes_on or self.version.release <= last else Version(last)

    def _wanted(self, build: Build, version: Version | None) -> Iterator[str]:
        """The local version makes an installer replace another build of the same release."""
        if (base := self.row.base) is None:
            # A CUDA build of another name keeps the CPU build's version, unless its CUDA decides that.
            is_renamed = self.members[0] in self.row.without_cuda and len(self.row.builds) == 1
            yield f"{build.install}=={version}" if version and is_renamed else build.install
            return
        for name in (build.install, *(name for name in base.companions if name in self.installed)):
            own = version if name == build.install else version and base.version_for(name, version)
            own = own or (_version_of(self.installed[name]) if version == self.version else None)
            tag = build.index_url.rpartition("/")[2]
            yield f"{name}=={own}{f'+{tag}' if own[2:] else '.*'}" if own else name

    def change(self, build: Build, version: Version | None) -> ChangePackages:
        """With no `version`, to the index's newest."""
        # The old build's NVIDIA wheels share files with the new one's.
        old_wheels = [
            name
            for name in sorted(nvidia_wheels_of(self.installed, self.members) if build.kernels else ())
            if (wheel := _MAJOR_OF_WHEEL.fullmatch(name)) and int(wheel[1]) != build.major
        ]
        others = [name for name in self.members if name != Requirement.parse(build.install).name]
        for_cpu = [name for name in others if name in self.row.without_cuda]
        in_the_way = self.members if self.row.one_build else [name for name in others if name not in for_cpu]
        return ChangePackages(
            install=tuple(self._wanted(build, version)),
            remove=tuple(in_the_way),
            leftovers=(*for_cpu, *old_wheels),
            index_url=build.index_url,
            conda=_conda_specs(self.row, build),
            owner=self.members[0],
        )


def other_build(
    row: Row, driver: int | None, archs: Sequence[int], major: int | None
) -> tuple[Build, ChangePackages] | None:
    """A build that suits this driver's major and these GPUs, and the change to it.

    `major` is kept if it can be, since the environment's other packages use it.
    """
    installed = distributions.installed()
    if not (members := sorted(filter(row.goes_by, installed)) or sorted(installed.keys() & row.without_cuda)):
        return None
    chooser = _Chooser(row, installed, members)
    fitting = [
        build
        for build in row.builds
        if build.major <= (driver or build.major) and all(_runs_on(build, arch, chooser.is_condas) for arch in archs)
    ]
    fitting.sort(
        key=lambda build: (
            not _compiles_for(build, archs),
            chooser.nearest_version(build) != chooser.version and not chooser.is_condas,
            build.major != major,
        )
    )
    if not fitting:
        return None
    options = [
        *(chooser.change(build, chooser.version) for build in fitting),
        *(chooser.change(build, chooser.nearest_version(build)) for build in fitting),
        *(chooser.change(build, None) for build in fitting),
    ]
    best = chooser.change(fitting[0], chooser.nearest_version(fitting[0]))
    return fitting[0], best._replace(options=tuple(dict.fromkeys(options)))
