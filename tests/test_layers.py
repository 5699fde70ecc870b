"""Each layer imports only from those before it, inside functions too."""

import ast

from support.machine import ROOT

PACKAGE = ROOT / "src/cujitfix"
LAYERS = """
    records findings errors releases settings system catalog store inventory resolver repair activation compiler
    diagnosis doctor cli __init__ __main__
""".split()
# An uncaught exception is explained after all else has run.
ALLOWED = {("activation/exceptions.py", "diagnosis")}


def imported_layers(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(base + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "cujitfix" and name[1:] not in ([], ["__version__"]))


def test_imports_go_one_way():
    upward = {
        (path.relative_to(PACKAGE).as_posix(), layer)
        for path in PACKAGE.rglob("*.py")
        for layer in imported_layers(path.read_text())
        if LAYERS.index(layer) > LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    }
    assert upward == ALLOWED


def test_imports_inside_functions_are_seen():
    source = "def f():\n from cujitfix import cli\n import cujitfix.doctor.probe\n from cujitfix.store import writing"
    assert list(imported_layers(source)) == ["cli", "doctor", "store"]
