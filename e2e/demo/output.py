"""What the demo prints with."""

from rich.console import Console

from e2e.local.plane import ControlPlane

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def step(message: str) -> None:
    console.print(f"\n==> {message}", style="bold")


def show_kubectl(plane: ControlPlane, *args: str) -> None:
    step(f"kubectl {' '.join(args)}")
    console.print(plane.kubectl(*args), end="")
