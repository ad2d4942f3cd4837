"""What one model and one catalogue say to each request. It knows nothing of files or sockets."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, cast

import numpy as np
import polars as pl

from ptree import Column, PTree
from ptree_cf.data.id_index import UNKNOWN, IdIndex
from ptree_cf.data.raw_ids import as_ids
from ptree_cf.data.user_rows import UserRows
from ptree_cf.models.base import Model
from ptree_cf.models.outline import is_outline
from ptree_cf.models.similar_items import ComparesItems
from ptree_cf.ranking.catalog import Catalog, CatalogRows
from ptree_cf.server import messages
from ptree_cf.server.messages import Id, Refusal

_SHOWN_VALUES = 200  # of a text column, which the page offers for a filter
_ID_TYPES: dict[type, Any] = {int: "integer", str: "string"}


class Answers:
    """A model and its catalogue. A reload makes a new one, so no request sees a mixture."""

    def __init__(self, model: Model, catalog: Catalog | None) -> None:
        self.model, self.catalog = model, catalog
        self._listed = model.fitted.listed_items
        self._users, self._items = model.ratings.user_ids, model.ratings.item_ids
        self._knows_users = not is_outline(model.ratings)
        self._attributes = pl.DataFrame()
        if catalog is not None:
            named = catalog.item_column, catalog.title_column
            self._attributes = catalog.rows().select(each for each in catalog if each not in named)
        if catalog is None or catalog.title_column is None:
            ids = self._listed.ids.values
            catalog = Catalog({"item": ids, "title": list(map(str, ids.tolist()))})
        self._searched = catalog
        self.summary = self._summarize()

    def warm(self) -> None:
        """Ask one question of each kind, which builds what the model only makes on first use."""
        ratings = self.model.ratings
        item = ratings.items.item(ratings.columns.by_popularity[0])
        self.recommend_with_rules(messages.RecommendBody(None, [item]))
        asker: dict[str, Any] = {"history": [item]}
        if self._knows_users:
            user = ratings.users.item(-1)
            asker = {"users": user}
            self.recommend(messages.RecommendQuery(user))
            self.recommend_with_rules(messages.RecommendBody(user, [item]))
            self.explain(messages.ExplainQuery(user, item, "recommendation"))
            self.user(messages.UserQuery(user))
        self.search(messages.SearchQuery(str(item)))
        if self.summary["predicts"]:
            self.predict(messages.PairQuery(user, item))
            self.explain(messages.ExplainQuery(user, item))
        if self.summary["compares_items"]:
            self.similar(messages.SimilarQuery(item, n=1))
        if self.catalog is not None:
            # This refuses a catalogue that has none of the items. The second filter is narrow.
            everything = self.catalog[self.catalog.item_column].present
            self.model.recommend(**asker, allow=everything)
            self.model.recommend(**asker, allow=[item])

    def recommend(self, asked: messages.RecommendQuery) -> messages.Recommendations:
        user = self._typed_user(asked.user)
        return self._list(asked, user, allow=self._tree(asked.where))

    def recommend_with_rules(self, asked: messages.RecommendBody) -> messages.Recommendations:
        user, history = self._owner(asked)
        return self._list(asked, user, history=history, **self._rules(asked))

    def similar(self, asked: messages.SimilarQuery) -> messages.Neighbors:
        if not isinstance(self.model, ComparesItems):
            raise Refusal(
                f"{self.summary['model']} does not compare items: "
                "POST /recommend with the item as the history"
            )
        item = _typed(asked.item, self._items)
        if self._listed.find([item])[0] == UNKNOWN:
            raise Refusal(f"unknown item {item!r}", 404)
        if isinstance(asked, messages.SimilarBody):
            rules = self._rules(asked)
        else:
            rules = {"allow": self._tree(asked.where)}
        table = self.model.similar_items(item, asked.n, **rules)
        rows = zip(
            *[table[name].to_list() for name in ("neighbor", "similarity", "support")], strict=True
        )
        return {"items": [{"item": a, "similarity": b, "support": c} for a, b, c in rows]}

    def predict(self, asked: messages.PairQuery) -> messages.Prediction:
        self._check_predicts("ask /score or /recommend" if self._knows_users else "ask /recommend")
        table = self.model.predict(*self._pair(asked), details=True)
        return cast(messages.Prediction, table.row(0, named=True))

    def score(self, asked: messages.PairQuery) -> messages.Score:
        user, item = self._pair(asked)
        return {"user": user, "item": item, "score": self.model.score(user, item)}

    def explain(self, asked: messages.ExplainQuery | messages.ExplainBody) -> messages.Parts:
        if isinstance(asked, messages.ExplainBody):
            user, history = self._owner(asked)
        else:
            user, history = self._typed_user(asked.user), None
        if asked.of == "prediction":
            self._check_predicts("leave out `of`")
        item = _typed(asked.item, self._items)
        table = self.model.explain(user, item, history=history, of=asked.of)
        return {"parts": cast(list[messages.Part], table.to_dicts())}

    def search(self, asked: messages.SearchQuery) -> messages.Items:
        found = []
        for item in self._searched.search(asked.q, asked.n)["item"]:
            with suppress(Refusal):  # A catalogue may have "POST" where the model has numbers.
                found.append(_typed(str(item), self._items))
        return self._described(found)

    def items(self, asked: messages.ItemsBody) -> messages.Items:
        return self._described(self._typed_items(asked.items))

    def user(self, asked: messages.UserQuery) -> messages.OwnItems:
        ratings, user = self.model.ratings, self._typed_user(asked.user)
        if (index := self._users.find_one(user)) == UNKNOWN:
            raise Refusal(f"unknown user {user!r}", 404)
        pop_indices, values = UserRows.of(ratings.columns, self.model.threads).of_user(index)
        best = np.argsort(-values, kind="stable")[: asked.n]
        items = ratings.items[ratings.columns.by_popularity[pop_indices[best]]].tolist()
        shown = [None] * len(best) if ratings.is_event_log else values[best].round(6).tolist()
        pairs = zip(items, shown, strict=True)
        return {"count": len(values), "items": [{"item": a, "rating": b} for a, b in pairs]}

    def _list(
        self, asked: messages.RecommendQuery | messages.RecommendBody, user: Any, **options: Any
    ) -> messages.Recommendations:
        if asked.rank_by == "rating":
            self._check_predicts("leave out rank_by")
        rows = self.model._recommend_rows(  # noqa: SLF001
            user, asked.n, asked.include_seen, asked.rank_by, **options
        )
        return {"items": [{"item": a, "score": b, "fallback": c} for a, b, c in rows]}

    def _summarize(self) -> messages.Summary:
        model, ratings = self.model, self.model.ratings
        return {
            "model": type(model).__name__,
            "users": ratings.columns.size,
            "items": len(self._listed),
            "user_ids": _ID_TYPES[self._users.type],
            "item_ids": _ID_TYPES[self._items.type],
            "scale": None if ratings.is_event_log else list(map(float, ratings.scale)),
            "predicts": model.predicts_ratings and not ratings.is_event_log and self._knows_users,
            "compares_items": isinstance(model, ComparesItems),
            "neighbors": "users" if hasattr(model, "similar_users") else "items",
            "columns": list(map(_describe_column, self._attributes)),
        }

    def _described(self, items: list[Id]) -> messages.Items:
        titles: list[str | None] = [None] * len(items)
        attributes: list[dict[str, str]] = [{} for _ in items]
        if self.catalog is not None:
            titles = self.catalog.titles(items)
            for own, row in zip(attributes, self._rows_of(items).tolist(), strict=True):
                if row != UNKNOWN and self._attributes.width:
                    values = self._attributes.row(row, named=True).items()
                    own.update((name, str(value)) for name, value in values if value is not None)
        is_known = (self._listed.find(items) != UNKNOWN).tolist()
        return {
            "items": [
                {"item": item, "title": title, "known": known, "attributes": own}
                for item, title, known, own in zip(items, titles, is_known, attributes, strict=True)
            ]
        }

    def _pair(self, asked: messages.PairQuery) -> tuple[Id, Id]:
        return self._typed_user(asked.user), _typed(asked.item, self._items)

    def _owner(self, asked: messages.RecommendBody | messages.ExplainBody) -> tuple[Any, Any]:
        """Return the user and the history of a request, either of which may be None."""
        user = None if asked.user is None else self._typed_user(asked.user)
        if (history := asked.history) is None:
            if user is None:
                raise Refusal("give a user or a history: an empty history gets the popular items")
            return user, None
        items = self._typed_items(history)
        if isinstance(history, list):
            return user, items
        return user, dict(zip(items, history.values(), strict=True))

    def _rules(self, asked: messages.RecommendBody | messages.SimilarBody) -> dict[str, Any]:
        allow: Any = self._tree(asked.where)
        if asked.allow is not None:
            ids = self._typed_items(asked.allow)
            if allow is not None:
                # An item that the catalogue lacks has the row -1, and so takes the appended value.
                meets = np.append(allow.to_bools(), False)[self._rows_of(ids)]
                ids = [item for item, is_met in zip(ids, meets, strict=True) if is_met]
            allow = ids
        at_most: tuple[int, Column] | None = None
        if asked.at_most is not None:
            at_most = asked.at_most[0], self._catalog_for("at_most")[asked.at_most[1]]
        deny = None if asked.deny is None else self._typed_items(asked.deny)
        return {"allow": allow, "deny": deny, "at_most": at_most}

    def _tree(self, condition: str | None) -> PTree | None:
        if condition is None:
            return None
        try:
            return self._catalog_for("where").where(condition)
        except (ValueError, TypeError, ArithmeticError) as error:
            raise Refusal(f"where: {error}") from None
        except MemoryError:  # Python's parser raises this when its stack is full.
            raise Refusal("where: the condition is nested too deeply") from None

    def _rows_of(self, items: list[Id]) -> Any:
        catalog = self._catalog_for("attributes")
        rows = cast(CatalogRows, catalog[catalog.item_column].present.row_order)
        return rows.find(as_ids(items, "item"))

    def _catalog_for(self, option: str) -> Catalog:
        if self.catalog is None:
            raise Refusal(f"{option} needs a catalogue: start the server with --catalog")
        return self.catalog

    def _typed_user(self, user: Id) -> Id:
        if not self._knows_users:  # Popular items, as for an unknown user, would hide the mistake.
            raise Refusal(
                "this model was fitted from shards, so it knows no user by id: POST /recommend "
                "with the user's items as the history, and no user"
            )
        return _typed(user, self._users)

    def _typed_items(self, items: Iterable[Id]) -> list[Id]:
        return [_typed(item, self._items) for item in items]

    def _check_predicts(self, advice: str) -> None:
        if not self.summary["predicts"]:
            raise Refusal(f"this {self.summary['model']} predicts no ratings: {advice}")


def _typed(given: Id, index: IdIndex) -> Id:
    """Return an id in the model's type. No two texts become one id, so "007" is no integer."""
    if index.type is str:
        if isinstance(given, str):
            return given
        raise Refusal(f"this model's {index.role} ids are strings: put {given} in quotes")
    try:
        number = int(given)
        if -(2**63) <= number < 2**63 and (number == given or str(number) == given):
            return number
    except ValueError:
        pass
    raise Refusal(f"this model's {index.role} ids are plain 64-bit integers, but {given!r} is not")


def _describe_column(column: pl.Series) -> messages.CatalogColumn:
    if column.dtype.is_numeric():
        return {"name": column.name, "kind": "number", "values": []}
    if column.dtype == pl.Boolean:
        return {"name": column.name, "kind": "boolean", "values": []}
    if column.dtype in (pl.Date, pl.Datetime):
        return {"name": column.name, "kind": "time", "values": []}
    values = column.drop_nulls().unique().sort().head(_SHOWN_VALUES)
    return {"name": column.name, "kind": "text", "values": list(map(str, values))}
