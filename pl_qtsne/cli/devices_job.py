"""What `pl-qtsne devices` prints."""

from importlib.metadata import entry_points

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pl_qtsne.backends.config import load_config, shipped_configs


def list_devices() -> None:
    """Print the shipped hardware configs and the installed PennyLane devices. Contacts nobody."""
    paths, console = shipped_configs(), Console()
    configs = _table("Hardware configs", "Name", "Backend", "Shots", "Mode", "About")
    for name in paths:
        config = load_config(name)
        cells = name, config.backend, f"{config.shots:,}", config.mode, config.description
        configs.add_row(*map(Text, cells))
    console.print(configs)
    folder = next(iter(paths.values())).parent
    console.print(
        Text(f"To change one, copy it from {folder} and pass its path.\n"), soft_wrap=True
    )
    devices = _table("PennyLane devices", "Name", "Package")
    for point in sorted(entry_points(group="pennylane.plugins"), key=lambda point: point.name):
        package = f"{point.dist.name} {point.dist.version}" if point.dist else ""
        devices.add_row(Text(point.name), Text(package))
    console.print(devices)


def _table(title: str, first: str, *others: str) -> Table:
    table = Table(first, *others, title=title, title_justify="left", box=None, pad_edge=False)
    table.columns[0].no_wrap = True  # a name must be whole to be copied
    return table
