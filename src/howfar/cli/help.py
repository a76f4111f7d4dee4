"""A command's help, which shows its usual options and only names the rest."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

_ALWAYS = ("--output", "--help-all", "--help")


def _show_all(context: typer.Context, asked: bool) -> None:
    if asked:
        context.meta["all options"] = True
        print(context.get_help())
        raise typer.Exit


HelpAll = Annotated[
    bool,
    typer.Option("--help-all", help="Describe every option.", is_eager=True, callback=_show_all),
]


class _BareFlags:
    """Shows no type beside a flag, which takes no value."""

    def get_params(self, ctx: Any) -> list[Any]:
        options: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for option in options:
            if getattr(option, "is_flag", False):
                option.metavar = ""
        return options


class Commands(_BareFlags, TyperGroup):
    """The command as a whole."""


def showing(usual: Sequence[str]) -> type[TyperCommand]:
    """A command whose help describes its own options, and then these of the shared ones."""

    class Command(_BareFlags, TyperCommand):
        def format_help(self, ctx: Any, formatter: Any) -> None:
            if not ctx.meta.get("all options"):
                self._keep_the_usual()
            super().format_help(ctx, formatter)

        def _keep_the_usual(self) -> None:
            """Typer makes the commands anew for each run, so their options may be changed."""
            order = [*usual, *_ALWAYS]
            options: list[Any] = self.params
            shared = [one for one in options if one.rich_help_panel or one.opts[0] in _ALWAYS]
            kept = [one for name in order for one in shared if name in one.opts]
            others = [
                "/".join([one.opts[0], *one.secondary_opts]) for one in shared if one not in kept
            ]
            for option in kept:
                option.rich_help_panel = None
            self.params = [*(one for one in options if one not in shared), *kept]
            if others:
                self.epilog = f"More options, which --help-all describes: {' '.join(others)}"

    return Command
