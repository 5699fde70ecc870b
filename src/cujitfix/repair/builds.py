"""Chooses another build of an installed package, for the driver and the GPUs."""

import re
from collections.abc import Sequence

from cujitfix.catalog.architectures import kernel_runs_on
from cujitfix.catalog.rows import Build, Row
from cujitfix.releases import RELEASES, Version
from cujitfix.remedies import ChangePackages
from cujitfix.repair import installers
from cujitfix.repair.requirements import nvidia_wheels_of
from cujitfix.system import distributions, host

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
    return row.conda, f"cuda-version={build.major if release == max(RELEASES) else release}"


def other_build(
    row: Row, driver: int | None, archs: Sequence[int], major: int | None
) -> tuple[Build, ChangePackages] | None:
    """A build that suits this driver's major and these GPUs, and the change to it.

    `major` is kept if it can be, since the environment's other packages use it.
    """
    installed = distributions.installed()
    members = sorted(filter(row.goes_by, installed))
    if not members:
        return None
    is_condas = installers.installer_for(ChangePackages(conda=(row.conda,), owner=members[0])) is installers.CONDA
    fitting = [
        build
        for build in row.builds
        if build.major <= (driver or build.major) and all(_runs_on(build, arch, is_condas) for arch in archs)
    ]
    if not fitting:
        return None
    build = min(fitting, key=lambda build: (not _compiles_for(build, archs), build.major != major))
    companions = [name for name in row.companions if name in installed]
    wanted = [build.install, *companions]
    version = Version.parse(installed[members[0]].version.partition("+")[0]) or Version()
    if build.versions and build.versions[0] <= version[:2] <= build.versions[1]:
        # All stay together: torchaudio does not always name its PyTorch. Left free, each is the index's newest.
        wanted = [f"{name}=={installed[name].version.partition('+')[0]}" for name in wanted]
    # The old build's NVIDIA wheels share files with the new one's, so they go too.
    old_wheels = [
        name
        for name in sorted(nvidia_wheels_of(installed, members) if build.kernels else ())
        if (wheel := _MAJOR_OF_WHEEL.fullmatch(name)) and int(wheel[1]) != build.major
    ]
    return build, ChangePackages(
        install=tuple(wanted),
        remove=tuple(members) if is_condas else (*members, *companions, *old_wheels),
        index_url=build.index_url,
        conda=_conda_specs(row, build),
        owner=members[0],
    )
