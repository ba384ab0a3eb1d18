"""Writes the tables of docs/dispatch.md from those that dispatch reads. Run it after a change."""

import re
from pathlib import Path

from jax_rocm_ext._ops import operations

PAGE = Path(__file__).parents[1] / "docs" / "dispatch.md"


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _routes(routes):
    def runs_on(route):
        return ("Kernel" if route.is_native else "XLA") + ", or as measured" * route.is_measured

    rows = [(f"`{route.name}`", route.when, runs_on(route), route.reason) for route in routes]
    return _table(("Route", "Call", "Runs on", "Because"), rows)


def _candidates():
    rows = [(op.name, f"`{x.name}`", x.when) for op in operations() for x in op.candidates()]
    return _table(("Operation", "Candidate", "What it is, and for which calls"), rows)


def _classes(classes):
    """Neighbours that differ only in the array that they compute share a row."""
    names = {}
    for each in classes:
        names.setdefault(each.when, []).append(f"`{each.name}`")
    return _table(("Class", "Call"), [(", ".join(row), when) for when, row in names.items()])


def filled(page):
    tables = {"classes": _classes(each for op in operations() for each in op.classes())}
    tables["candidates"] = _candidates()
    for operation in operations():
        tables[operation.name] = _routes(operation.routes())
        if of_hooks := [route for hook in operation.hooks for route in hook.routes()]:
            tables[f"enabled {operation.name}"] = _routes(of_hooks)
    for name, table in tables.items():
        marker = f"<!-- generated: {name} -->\n"
        page, found = re.subn(rf"{marker}\n(\|.*\n)*", f"{marker}\n{table}", page)
        assert found == 1, marker
    return page


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
