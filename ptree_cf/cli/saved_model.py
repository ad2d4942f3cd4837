"""What `predict`, `recommend` and `similar` share: loading the model, and parsing typed ids."""

import re

import click

import ptree_cf as cf
from ptree import terminal
from ptree_cf.data.id_index import IdIndex
from ptree_cf.models.base import Model

_PLAIN_INTEGER = re.compile("0|-?[1-9][0-9]*")  # "007" is text: as an integer it would lose zeros.

model_argument = click.argument("path", metavar="MODEL", type=terminal.FILE)
length_flag = click.option(
    "-n", type=click.IntRange(1), default=10, show_default=True, help="The length of each list."
)


def load_model_file(path: str) -> Model:
    model = cf.load(path)
    if not isinstance(model, Model):
        raise ValueError(f"{path} holds ratings, not a model: make one with `ptree-cf fit`")
    return model


def parse_id(text: str, index: IdIndex) -> int | str:
    """Convert an id from the command line to the type of the ids in `index`."""
    if index.type is not int:
        return text
    if not _PLAIN_INTEGER.fullmatch(text):
        raise ValueError(f"this model's {index.role} ids are plain integers, but {text!r} is not")
    return int(text)
