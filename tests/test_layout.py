"""The rules of the architecture page that import-linter doesn't check."""

import ast
from pathlib import Path

import trailmask

ROOT = Path(trailmask.__file__).parent


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_private(part):
    return part.startswith("_") and not part.startswith("__")


def breaks_privacy(name, package):
    """Whether an import reaches past what another package's ``__init__.py`` offers."""
    parts = name.split(".")
    if parts[0] != "trailmask":
        return False
    if len(parts) > 3 and parts[1] != package[1]:
        return True
    return any(is_private(part) and tuple(parts[:depth]) != package for depth, part in enumerate(parts))


def test_the_privacy_rule_tells_good_imports_from_bad():
    package = ("trailmask", "io")
    assert not breaks_privacy("trailmask.core.Trail", package)
    assert not breaks_privacy("trailmask.io._read.read", package)
    assert breaks_privacy("trailmask.io._read._helper", package)
    assert breaks_privacy("trailmask.core._trail.Trail", package)
    assert breaks_privacy("trailmask.detect.fit.refine", package)


def test_no_private_import_across_packages():
    broken = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in ROOT.glob("*/**/*.py")
        for name in imported_names(path)
        if breaks_privacy(name, path.parent.relative_to(ROOT.parent).parts)
    ]
    assert broken == []


def test_no_loose_module():
    assert {path.name for path in ROOT.glob("*.py")} == {"__init__.py", "__main__.py"}
