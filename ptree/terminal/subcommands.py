"""A group of subcommands, each of which is imported only when it is used."""

from importlib import import_module
from typing import Any

import click


class LazyGroup(click.Group):
    """`subcommands` maps each name to its module in `package`, and to its line in the group's help.

    The module holds the subcommand under its name followed by `_command`.
    """

    def __init__(
        self, *, package: str, subcommands: dict[str, tuple[str, str]], **options: Any
    ) -> None:
        # These stand-ins are enough for listing the subcommands, and for correcting a misspelling.
        stand_ins = [click.Command(name, help=line) for name, (_, line) in subcommands.items()]
        super().__init__(commands=stand_ins, **options)
        self._modules = {name: f"{package}.{module}" for name, (module, _) in subcommands.items()}

    def load(self, name: str) -> click.Command:
        """Import a subcommand."""
        command: click.Command = getattr(import_module(self._modules[name]), f"{name}_command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, None if name is None else self.load(name), rest
