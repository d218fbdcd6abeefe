"""An upgrade of kopf or kubernetes must not break us, so nothing private to any library is used."""

import ast

from e2e import ROOT

# NamedTuple's documented methods, and the standard library's way out of a forked child.
PUBLIC_ALL_THE_SAME = {"_replace", "_asdict", "_fields", "_make", "_exit"}


def test_the_package_uses_no_private_name_but_its_own():
    nodes = [
        node for file in (ROOT / "operator").rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))
    ]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]

    used = {node.attr for node in attributes if node.attr.startswith("_") and not node.attr.endswith("__")}
    assert used - own - PUBLIC_ALL_THE_SAME == set()
    assert [
        line
        for line in imports
        if ("kopf" in line or "kubernetes" in line) and ("._" in line or " _" in line)
    ] == []
