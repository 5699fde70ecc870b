"""Gives a consumer the runtime libraries that it was installed for, when it would get others or none."""

import os

from cujitfix.catalog import routes
from cujitfix.catalog.downloads import Download
from cujitfix.catalog.parts import PARTS
from cujitfix.findings import WARNING, Finding
from cujitfix.inventory.model import Copy
from cujitfix.releases import UNKNOWN, Version
from cujitfix.remedies import ChangePackages, Fetch
from cujitfix.resolver import faults, unaided
from cujitfix.resolver.supply.libraries import Supplier


def _soname_in(wheel_version: str, names: list[str]) -> str:
    """Where a major has several, the number is how the wheel's version begins."""
    numbers = wheel_version.split(".")
    endings = (f".so.{numbers[0]}", f".so.{'.'.join(numbers[:2])}", f"_{numbers[0]}.dll")
    return next((name for name in names if name.endswith(endings)), names[0])


class PinnedSupplier(Supplier):
    def decide(self) -> None:
        installed = {found.name: found for found in reversed(self.inventory.distributions)}
        told: set[str] = set()
        opened = {name for part in PARTS.values() for name in part.opens}
        for kind in self.need.parts:
            wheel = PARTS[kind].wheel(self.major or 0) or ""
            version = installed[wheel].version if wheel in installed else dict(self.need.pins).get(wheel, "")
            soname = _soname_in(version, PARTS[kind].sonames(self.major))
            copies = self.copies(kind, soname)
            fitting = [copy for copy in copies if copy.cuda in (None, self.major) and not copy.defect]
            own, stored = (unaided.first_by_route(fitting, [route]) for route in (routes.WHEEL, routes.STORE))
            found = unaided.loaded_or_first(copies, self.search)
            is_optional = kind in opened  # which of these a wheel has differs by version
            if own is None and wheel in installed and (not is_optional or (stored and wheel in told)):
                finding = self._replace_lost(kind, soname, wheel, version, stored, found)
            elif copy := own or stored:
                finding = self._keep_pinned(copy, found)
            elif found or is_optional:
                continue
            elif not version and (copy := self.best(kind, soname, self.major)):
                self.load(copy, f"{self.consumer.name} would not find it")
                finding = faults.cured(self.consumer, "library-not-found", f"does not find {soname}", file=soname)
            else:
                self.lack(kind, soname, self.major)
                if version:
                    self.missing[soname] = self.missing[soname]._replace(own=version, below="")
                continue
            if finding and wheel not in told:
                told.add(wheel)
                self.findings.append(finding)

    def _keep_pinned(self, own: Copy, found: Copy | None) -> Finding | None:
        if found is None:
            self.load(own, f"{self.consumer.name} was installed for it")
            return faults.cured(self.consumer, "library-not-found", "does not look where NVIDIA's wheels are")
        shared = min(len(found.version), len(own.version), 3)
        is_older = UNKNOWN not in (found.version, own.version) and found.version[:shared] < own.version[:shared]
        if found == own or found.loaded or not (is_older or found.defect or not self.inventory.runs(found.cuda or 0)):
            return None
        self.load(own, f"{self.consumer.name} was installed for it")
        what = f"gets {found}, and was installed for {own.version}"
        return faults.cured(self.consumer, "library-mismatch", what, file=os.path.basename(own.path), path=found.path)

    def _replace_lost(
        self, kind: str, soname: str, wheel: str, version: str, stored: Copy | None, found: Copy | None
    ) -> Finding | None:
        """The wheel is installed, but the file is no longer its own."""
        intruder = unaided.first_by_route(self.copies(kind, soname), [routes.WHEEL])
        other = intruder and intruder.cuda != self.major and PARTS[kind].wheel(intruder.cuda or 0)
        if not intruder and found and not found.defect and not stored:
            return None  # the user has put another in its place
        fate = f"{other} has overwritten" if other else "is gone or damaged. Removing another major's wheel deletes it"
        what = f"needs the {soname} of {wheel} {version}, which {fate}"
        mend = self._reinstall(f"{wheel}=={version}", wheel, other or "", intruder)
        finding = faults.unmet(self.inventory, self.consumer, self.need, "library-mismatch", what, mend)
        finding = finding.with_facts(file=soname)
        if stored:
            self.load(stored, f"{self.consumer.name} was installed for it")
            summary = f"{finding.summary} cujitfix gives it the copy in its store meanwhile."
            return finding._replace(summary=summary, severity=WARNING).with_facts(cured=True)
        self.missing[soname] = Download(kind, Version((self.major or 0,)), own=version)
        self.lost.append(soname)
        if other and intruder and intruder.version > (Version.parse(version) or UNKNOWN):
            finding = finding._replace(severity=WARNING)  # it may well work
        return finding.with_remedies(Fetch(), mend)

    def _reinstall(self, requirement: str, wheel: str, other: str, intruder: Copy | None) -> ChangePackages:
        """The `other` wheel goes, unless a package here is for its major and may have been meant to use it."""
        is_used = intruder and any(consumer.major == intruder.cuda for consumer in self.inventory.consumers)
        leftovers = (other,) if other and not is_used else ()
        return ChangePackages(reinstall=(requirement,), remove=leftovers, owner=wheel, purpose="To end it for good")
