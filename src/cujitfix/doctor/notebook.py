"""A report as a program or a notebook gets it. Pickles name this module."""

from typing import Any

from cujitfix.doctor import as_json, report
from cujitfix.doctor.spelling import Spelling
from cujitfix.doctor.terminal import Page
from cujitfix.doctor.web import WebPage
from cujitfix.findings import Finding


class Report:
    """What `cujitfix doctor` reports. Print it, or leave it as the last value of a notebook's cell."""

    _text = _html = None  # a pickle of 0.2.0 has neither

    def __init__(self, found: report.Report, spelling: Spelling) -> None:
        self.sound, self.verdict = found.sound, found.verdict
        self.findings: list[Finding] = [
            finding._replace(fix=spelling.apply(finding.fix), facts=as_json.each_text(finding.facts, spelling.apply))
            for finding in found.findings
        ]
        self.packages: list[dict[str, Any]] = as_json.each_text(
            list(map(as_json.of_package, found.packages)), spelling.apply
        )
        self._text = "\n".join(Page(80, spelling).report(found))
        self._html = WebPage(spelling).report(found)

    def __repr__(self) -> str:
        return self._text or "\n".join([self.verdict, *map(str, self.findings)])

    def _repr_html_(self) -> str | None:
        return self._html
