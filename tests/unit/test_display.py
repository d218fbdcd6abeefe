"""Tables and lines that must fit a terminal."""

from credhealer import display
from credhealer.display import Cell


def test_a_table_fits_by_shortening_only_its_longest_cells_even_with_wide_characters():
    rows = [{"NAME": Cell(name), "STATE": Cell("Unknown")} for name in ("a" * 40 + "-1", "群" * 40, "short")]

    heading, long, wide, short = display.grid(rows, width=30)

    assert (long, short) == ("aaaaaaaa...aaaaaaa-1   Unknown", "short                  Unknown")
    assert heading.index("STATE") == long.index("Unknown")
    assert len(wide) + wide.count("群") == 30


def test_prose_is_folded_and_a_command_is_not():
    command = "kubectl describe credentialgrant " + "a" * 40

    assert display.folded(f"  Its status has the cause. Run: {command}", 20) == [
        "  Its status has the",
        "  cause. Run:",
        f"  {command}",
    ]
    assert display.folded(f"  {command}", 20) == [f"  {command}"]
