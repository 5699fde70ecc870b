from pathlib import Path

import cujitfix

DATA = Path(__file__).parents[1] / "data"
CHOLESKY = (DATA / "warp_cholesky_570.log").read_text()


def found(log):
    return [(finding.code, finding.certain) for finding in cujitfix.explain(log)]
