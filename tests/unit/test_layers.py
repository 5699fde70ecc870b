"""Each layer imports only from those before it, no modules import each other in a circle, and advice stays data."""

import ast
import graphlib
from collections import Counter

import pytest

from support.machine import ROOT

PACKAGE = ROOT / "src/cujitfix"
LAYERS = """
    records remedies findings errors releases settings system catalog store inventory resolver toolkit repair activation
    compiler logs doctor cli __init__ __main__
""".split()
# An uncaught exception is explained after all else has run.
ALLOWED = {("activation.exceptions", "logs")}
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path.read_text()
    for path in PACKAGE.rglob("*.py")
    if "_pyinstaller" not in path.parts
}


def imported(source, modules=SOURCES):
    """Also inside functions, and for type checkers."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (base + alias.name for alias in node.names if (base + alias.name).startswith("cujitfix.")):
                name = name.removeprefix("cujitfix.")
                yield from [each for each in (name, name.rpartition(".")[0]) if each in modules][:1]


def layer_of(module):
    return module.partition(".")[0]


def test_imports_go_one_way():
    upward = {
        (module, layer_of(other))
        for module, source in SOURCES.items()
        for other in imported(source)
        if LAYERS.index(layer_of(other)) > LAYERS.index(layer_of(module))
    }
    assert upward == ALLOWED


def test_imports_inside_functions_are_seen():
    source = "def f():\n from cujitfix import cli\n import cujitfix.doctor.probe\n from cujitfix.store import writing"
    assert list(imported(source)) == ["cli", "doctor.probe", "store.writing"]


def check_for_circles(sources):
    graph = {
        module: {other for other in imported(source, sources) if layer_of(other) == layer_of(module)}
        for module, source in sources.items()
    }
    graphlib.TopologicalSorter(graph).prepare()


def test_no_folder_has_a_circle():
    check_for_circles(SOURCES)
    with pytest.raises(graphlib.CycleError):
        check_for_circles({"a.b": "from cujitfix.a import c", "a.c": "def f():\n from cujitfix.a.b import name"})


def test_no_two_modules_share_a_name():
    """Except those that are named for a command or for a package, and a folder's own."""
    files = [path for path in PACKAGE.rglob("[a-z]*.py") if path.parent.name not in ("cli", "packages")]
    assert [name for name, count in Counter(path.stem for path in files).items() if count > 1] == []


def readings_of_wording(source):
    """The lines on which a finding's summary or fix is compared or searched."""

    def is_wording(node):
        return any(isinstance(each, ast.Attribute) and each.attr in ("summary", "fix") for each in ast.walk(node))

    searches = ("startswith", "endswith", "find", "index", "count", "search", "match", "fullmatch", "findall", "sub")
    for node in ast.walk(ast.parse(source)):
        is_search = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in searches
        if (is_search or isinstance(node, ast.Compare)) and is_wording(node):
            yield node.lineno


def test_nothing_is_decided_by_the_wording_of_a_finding():
    assert [(module, line) for module, source in SOURCES.items() for line in readings_of_wording(source)] == []
    assert len(list(readings_of_wording("'x' in f.fix\nre.search('x', f.fix)\nf.summary.endswith('x')\nf.fix"))) == 3
