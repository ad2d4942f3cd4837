"""`ptree rules`"""

from typing import Any

import click

import ptree
from ptree import terminal
from ptree.cli import inputs
from ptree.mining.itemsets import MAX_RESULTS
from ptree.mining.transaction_files import read_file
from ptree.mining.transactions import implied

_SHOWN = 20
_CELLS = {"support": "{:.2%}", "confidence": "{:.1%}", "lift": "{:.2f}"}


@click.command()
@inputs.files
@click.option("--min-support", type=float, help="The least share of the baskets.  [default: 0.01]")
@click.option("--min-count", type=int, help="The same, as a number of baskets.")
@click.option("--min-confidence", default=0.5, show_default=True)
@click.option("--max-size", type=int, help="The most items in a rule.")
@click.option("--max-consequent", type=int, help="The most items that a rule predicts.")
@click.option(
    "--max-results", type=int, default=MAX_RESULTS, show_default=True, help="More are an error."
)
@click.option(
    "--intervals", type=int, help="That a band or a numeric column is cut into.  [default: 4]"
)
@click.option(
    "--form",
    "layout",
    type=click.Choice(["auto", "baskets", "pairs", "columns"]),
    default="auto",
    help="A basket a line; a basket and an item a line; or a table whose values are the items.",
)
@click.option("--by-lift", is_flag=True, help="List the rules by lift instead of confidence.")
@click.option("--itemsets", is_flag=True, help="List the frequent itemsets instead.")
@click.option(
    "-n",
    "--top",
    type=click.IntRange(1),
    help=f"List only these.  [default: {_SHOWN} in a table, else all]",
)
@click.option("--threads", type=int, help="[default: all CPUs]")
@inputs.text_flags
@terminal.format_flag
def rules(
    paths: tuple[str, ...],
    layout: Any,
    by_lift: bool,
    itemsets: bool,
    top: int | None,
    form: str,
    **options: Any,
) -> None:
    """Find association rules in baskets, in a table, or among the band intervals of a scene."""
    text = {name: options.pop(name) for name in inputs.TEXT_OPTIONS}
    layout = implied(layout, options["intervals"])
    if inputs.is_raster(paths) or len(paths) > 1:
        source = inputs.read(paths, **text)
    else:
        source, layout = read_file(paths[0], layout, **text)
    with terminal.working("Mining"):
        if itemsets:
            del options["min_confidence"], options["max_consequent"]
        mine = ptree.mining.frequent_itemsets if itemsets else ptree.mining.association_rules
        found = mine(source, form=layout, **options)
    if by_lift and not itemsets:
        found = found.sort("lift", descending=True, maintain_order=True)
    shown = found.head(top or (_SHOWN if form == "table" else len(found)))
    part = f" The first {len(shown):,} follow." if len(shown) < len(found) else ""
    click.echo(
        f"Found {len(found):,} {'itemsets' if itemsets else 'rules'}.{part}", err=form != "table"
    )
    terminal.write(shown, form, _CELLS)
