"""`ptree rules`: association rules or frequent itemsets from a file."""

from typing import Any

import click

import ptree
from ptree import terminal
from ptree.cli import inputs
from ptree.mining.itemsets import DEFAULT_MAX_RESULTS
from ptree.mining.transaction_files import read_file
from ptree.mining.transactions import implied

_DEFAULT_TABLE_ROWS = 20
_CELL_FORMATS = {"support": "{:.2%}", "confidence": "{:.1%}", "lift": "{:.2f}"}


@click.command("rules")
@inputs.files_argument
@click.option(
    "--min-support",
    type=float,
    help="The smallest share of the baskets that a rule must cover.  [default: 0.01]",
)
@click.option("--min-count", type=int, help="The same threshold as a number of baskets.")
@click.option(
    "--min-confidence",
    default=0.5,
    show_default=True,
    help="The smallest share of the antecedent's baskets that must have the consequent.",
)
@click.option("--max-size", type=int, help="The most items in a rule.")
@click.option("--max-consequent", type=int, help="The most items that a rule predicts.")
@click.option(
    "--max-results",
    type=int,
    default=DEFAULT_MAX_RESULTS,
    show_default=True,
    help="Stop with an error if there are more results.",
)
@click.option(
    "--intervals",
    type=int,
    help="The number of equal intervals in a band or numeric column.  [default: 4]",
)
@click.option(
    "--form",
    type=click.Choice(["auto", "baskets", "pairs", "columns"]),
    default="auto",
    help="Whether each line is a basket, a (basket, item) pair, or a table row of items.",
)
@click.option("--by-lift", is_flag=True, help="List the rules by lift instead of confidence.")
@click.option("--itemsets", is_flag=True, help="List the frequent itemsets instead.")
@click.option(
    "-n",
    "--top",
    type=click.IntRange(1),
    help=f"The number of results to list.  [default: {_DEFAULT_TABLE_ROWS} in a table, else all]",
)
@click.option("--threads", type=int, help="The number of threads.  [default: all CPUs]")
@inputs.text_flags
@inputs.raw_flag
@terminal.format_flag
def rules_command(
    paths: tuple[str, ...],
    form: Any,
    by_lift: bool,
    itemsets: bool,
    top: int | None,
    raw: bool,
    output_format: str,
    **options: Any,
) -> None:
    """Find association rules in baskets, in a table, or among the band intervals of a scene."""
    text_options = {name: options.pop(name) for name in inputs.TEXT_OPTIONS}
    form = implied(form, options["intervals"])
    if inputs.is_raster(paths) or len(paths) > 1 or raw:
        source = inputs.open_table(paths, raw, **text_options)
    else:
        source, form = read_file(paths[0], form, **text_options)
    with terminal.working("Mining"):
        if itemsets:
            del options["min_confidence"], options["max_consequent"]
            found = ptree.mining.frequent_itemsets(source, form=form, **options)
        else:
            found = ptree.mining.association_rules(source, form=form, **options)
    if by_lift and not itemsets:
        found = found.sort("lift", descending=True, maintain_order=True)
    shown = found.head(top or (_DEFAULT_TABLE_ROWS if output_format == "table" else len(found)))
    note = f" The first {len(shown):,} follow." if len(shown) < len(found) else ""
    click.echo(
        f"Found {len(found):,} {'itemsets' if itemsets else 'rules'}.{note}",
        err=output_format != "table",
    )
    terminal.print_rows(shown, output_format, _CELL_FORMATS)
