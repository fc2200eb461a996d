"""Long tables: a row for each action profile, match or transition. Repeats are averaged."""

import re
from math import prod
from typing import Any

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.games.builder import check_game_size
from sbr_core.games.formats.long_columns import Column, LongTable
from sbr_core.games.formats.options import ParsedFile, ReadOptions
from sbr_core.games.formats.payoffs import Notation, read_payoffs, require_payoffs
from sbr_core.games.formats.profiles import (
    count_profiles,
    encode_labels,
    fold_spelling,
    require_profiles,
)
from sbr_core.games.formats.rows import MAX_LABEL_LENGTH, read_title
from sbr_core.games.formats.wide import find_constant_sum
from sbr_core.limits import Limits
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.messages import quote_text

PROBABILITY_TOLERANCE = 1e-6
_TERMINAL_STATE = re.compile(r"(?i)terminal|end|done|absorbing|finish(ed)?|game[ _]?over|stop")
_RESULTS = {
    **dict.fromkeys(["win", "won", "w", "1-0", "true"], 1.0),
    **dict.fromkeys(["loss", "lose", "lost", "l", "0-1", "false"], 0.0),
    **dict.fromkeys(["draw", "tie", "d", "1/2-1/2"], 0.5),
}
"""Player 1's payoff for each result of a match."""


def read_long_table(table: LongTable, limits: Limits, options: ReadOptions) -> ParsedFile:
    """Return the matrix, N-player or stochastic game in `table`."""
    reader = _LongReader(table, limits, options)
    fields = reader.read_stochastic() if "state" in table.roles else reader.read_normal_form()
    fields |= read_title(table.titles, (table.header or table.rows[0]).start)
    if table.header and any(column.role is None for column in table.actions):
        fields["players"] = [table.header.read_label(column.index) for column in table.actions]
    if table.payoffs and len(reader.payoffs) == 1:
        payoff, action = table.payoffs[0], table.actions[table.payoff_player]
        table.notes.append(
            f"Column {payoff.index + 1} holds the payoffs of the player in column "
            f"{action.index + 1}; the game is zero-sum."
        )
    detected = {
        "layout": "long",
        "header": table.header is not None,
        **reader.notation._asdict(),
        "player_count": len(table.actions),
        "discount": fields.get("discount"),
    }
    return ParsedFile(fields, detected, table.notes)


class _LongReader:
    def __init__(self, table: LongTable, limits: Limits, options: ReadOptions) -> None:
        self.table, self.limits, self.options = table, limits, options
        self.notation = Notation(".", False)
        roles = [role for role in ("probability", "weight", "discount") if role in table.roles]
        if roles or len(table.payoffs) > 1:
            options = options.model_copy(update={"pairs": False})
        numbers = self._read_numbers(table.payoffs + [table.roles[role] for role in roles], options)
        payoff_count = len(numbers) - len(roles)
        self.numbers = dict(zip(roles, numbers[payoff_count:], strict=True))
        self.payoffs = numbers[:payoff_count] if payoff_count else self._read_winners()
        """`[player, row]`, with one player if the game is zero-sum."""
        if table.payoff_player and payoff_count == 1:
            self.payoffs = 0 - self.payoffs
        self.weights = np.ones(len(table.rows))
        for role in ("weight", "probability"):
            if role in self.numbers:
                self.weights = self.numbers[role]
                self._reject_rows(self.weights < 0, table.roles[role], "should not be negative")

    def read_normal_form(self) -> dict[str, Any]:
        """Return the fields of a `matrix` or `n_player` spec."""
        # Labels such as L and l are distinct actions only if each has all of its profiles.
        for key in (str, fold_spelling):
            factors = [
                encode_labels(self.table.rows, [column], key) for column in self.table.actions
            ]
            labels, codes = [f.labels for f in factors], np.vstack([f.codes for f in factors])
            if is_complete := count_profiles(codes) == prod(map(len, labels)):
                break
        if not is_complete and (fields := self._read_tournament()):
            return fields
        may_be_wide = not any(column.is_text for column in self.table.actions)
        require_profiles(
            labels, codes, "", ". If it is a matrix, set the option layout to wide" * may_be_wide
        )
        shape = list(map(len, labels))
        check_game_size(self.limits, len(shape) * prod(shape))
        means = self._compute_means(
            self.payoffs, np.ravel_multi_index(tuple(codes), shape), prod(shape)
        )
        return _build_normal_form(means.reshape(-1, *shape), labels)

    def read_stochastic(self) -> dict[str, Any]:
        """Return the fields of a `stochastic` or `n_player` spec, with sparse transitions."""
        table, discount = self.table, self._get_discount()
        states, (origins, successors) = encode_labels(
            self.table.rows, [table.roles["state"], table.roles["next_state"]], fold_spelling
        )
        factors = [
            encode_labels(self.table.rows, [column], fold_spelling) for column in table.actions
        ]
        codes = np.vstack([factor.codes for factor in factors])
        order = np.argsort(origins, kind="stable")
        row_groups = np.split(order, np.searchsorted(origins[order], np.arange(1, len(states))))
        cells = np.empty_like(origins)
        starts, state_labels, terminal_entries = [0], [], []
        for state, rows in enumerate(row_groups):
            labels: list[list[str]] = [[""] for _ in factors]
            if rows.size:
                for player, factor in enumerate(factors):
                    used, codes[player, rows] = np.unique(codes[player, rows], return_inverse=True)
                    labels[player] = [factor.labels[code] for code in used]
                require_profiles(labels, codes[:, rows], f" in state {quote_text(states[state])}")
                shape = list(map(len, labels))
                cells[rows] = starts[-1] + np.ravel_multi_index(tuple(codes[:, rows]), shape)
            elif _TERMINAL_STATE.fullmatch(states[state]):
                terminal_entries.append([state, *[0] * len(factors), state, 1])
                table.notes.append(f"{quote_text(states[state])} is absorbing, with no rewards.")
            else:
                detail = "has no rows as a state; add them, or name it terminal if play ends there"
                self._reject_rows(successors == state, table.roles["next_state"], detail)
            state_labels.append(labels)
            starts.append(starts[-1] + prod(map(len, labels)))
        check_game_size(self.limits, len(factors) * starts[-1])

        totals = np.bincount(cells, self.weights)[cells]
        if "probability" in table.roles:
            is_invalid = np.abs(totals - 1) > PROBABILITY_TOLERANCE
            total = totals[is_invalid.argmax()]
            detail = f"and the other probabilities of this state and actions sum to {total:.12g}"
            self._reject_rows(is_invalid, table.roles["probability"], f"{detail}, not 1")
        rewards = [
            [
                player_rewards[start:stop].reshape(list(map(len, labels)))
                for start, stop, labels in zip(starts, starts[1:], state_labels, strict=False)
            ]
            for player_rewards in self._compute_means(self.payoffs, cells, starts[-1])
        ]
        entries = np.column_stack([origins, *codes, successors, self.weights / totals])
        fields: dict[str, Any] = {
            **({} if discount is None else {"discount": discount}),
            "transitions": {"entries": np.vstack([entries, *terminal_entries])},
            "states": states,
            "actions": [_merge_labels(labels) for labels in zip(*state_labels, strict=True)],
        }
        if len(factors) > 2:
            return {"kind": "n_player", "rewards": rewards, **fields}
        fields |= zip(["rewards", "opponent_rewards"], rewards, strict=False)
        return {"kind": "stochastic", **fields}

    def _read_tournament(self) -> dict[str, Any] | None:
        """Return the symmetric game of a constant-sum round robin without self-play, or None."""
        table = self.table
        if len(table.actions) > 2:
            return None
        labels, (first, second) = encode_labels(self.table.rows, table.actions, fold_spelling)
        size = len(labels)
        pairings = np.stack([np.minimum(first, second), np.maximum(first, second)])
        if (first == second).any() or count_profiles(pairings) < size * (size - 1) // 2:
            return None
        check_game_size(self.limits, 2 * size**2)
        if (total := self._find_match_total(first, second, size)) is None:
            raise table.build_error(
                table.payoffs[0],
                "no action meets itself, and the payoffs of a match have no constant sum to infer "
                "self-play from; add those rows, or give each match's winner instead",
            )
        # Each match counts for both orders of its pairing.
        payoffs = np.where(first < second, self.payoffs[0], total - self.payoffs[0])[None]
        upper = self._compute_means(payoffs, pairings[0] * size + pairings[1], size**2).reshape(
            size, -1
        )
        matrix = np.triu(upper, 1) + np.tril(total - upper.T, -1) + np.eye(size) * total / 2
        table.notes.append(
            f"Read as a round robin: both orders of a pairing are pooled, and self-play pays "
            f"{total / 2:.12g}."
        )
        tables = [matrix, matrix.T] if len(self.payoffs) == 2 else [matrix]
        return _build_normal_form(np.array(tables), [labels, labels])

    def _find_match_total(self, first: Ints, second: Ints, size: int) -> float | None:
        """Return the sum of both players' payoffs in every match, if it is known."""
        if len(self.payoffs) == 2:
            return find_constant_sum(self.payoffs.sum(axis=0))
        if not self.table.payoffs:
            return 1
        if self.table.payoff_player:
            return None
        if re.search("win|won", self.table.payoffs[0].name.lower()) and self.payoffs.min() >= 0:
            return 1 if self.payoffs.max() <= 1 else 100 if self.payoffs.max() <= 100 else None
        matrix = np.full((size, size), np.nan)
        matrix[first, second] = self.payoffs[0]
        sums = (matrix + matrix.T)[~np.isnan(matrix + matrix.T)]
        if sums.size and (total := find_constant_sum(sums)) is not None:
            return total
        # Payoffs of both signs are margins of victory. Others could be scores or rates.
        return 0 if self.payoffs.min() < 0 else None

    def _compute_means(self, row_payoffs: Floats, cells: Ints, cell_count: int) -> Floats:
        """Return the `[player, cell]` weighted means of `row_payoffs`; 0 for an empty cell."""
        totals = np.bincount(cells, self.weights, cell_count)[cells]
        if "weight" in self.table.roles:
            self._reject_rows(
                totals == 0, self.table.roles["weight"], "is this profile's only weight"
            )
        used_count = np.count_nonzero(np.bincount(cells))
        if used_count < len(cells) and "probability" not in self.table.roles:
            self.table.notes.append(
                f"Averaged repeated profiles: {used_count:,} distinct in {len(cells):,} rows."
            )
        means = np.zeros((len(row_payoffs), cell_count))
        for mean, payoffs in zip(means, row_payoffs, strict=True):
            # Averaging the differences from one row keeps a repeated payoff exact.
            mean[cells] = payoffs
            mean += np.bincount(
                cells, (payoffs - mean[cells]) * (self.weights / totals), cell_count
            )
        return means

    def _get_discount(self) -> float | None:
        if self.options.discount is not None:
            return self.options.discount
        if (discounts := self.numbers.get("discount")) is None:
            if self.options.horizon is not None:
                return None
            detail = "a stochastic game needs a discount; set the option discount, or horizon"
            raise InvalidInput("", detail)
        is_invalid = (discounts != discounts[0]) | (discounts < 0) | (discounts > 1)
        detail = "should be from 0 to 1, and equal in every row"
        self._reject_rows(is_invalid, self.table.roles["discount"], detail)
        return float(discounts[0])

    def _read_numbers(self, columns: list[Column], options: ReadOptions) -> Floats:
        """Return the `[column, row]` numbers in `columns`. A column of pairs gives two."""
        rows, indices = self.table.rows, [column.index for column in columns]
        if not columns:
            return np.empty((0, len(rows)))
        numbers, self.notation = read_payoffs(rows, indices, options)
        require_payoffs(numbers, rows, indices)
        return numbers.reshape(len(rows), -1).T

    def _read_winners(self) -> Floats:
        """Return player 1's `[1, row]` payoffs: 1 for a win, 0.5 for a draw and 0 for a loss."""
        winner = self.table.roles["winner"]
        labels, codes = encode_labels(self.table.rows, [*self.table.actions, winner], fold_spelling)
        header_results = {
            fold_spelling(column.name): 1.0 - player
            for player, column in enumerate(self.table.actions)
        }
        results = np.array(
            [(_RESULTS | header_results).get(fold_spelling(x), np.nan) for x in labels]
        )
        is_first, is_second = codes[2] == codes[:2]
        payoffs: Floats = np.where(
            is_first | is_second, (1.0 + is_first - is_second) / 2, results[codes[2]]
        )
        self._reject_rows(np.isnan(payoffs), winner, "is neither of this row's actions, nor draw")
        self.table.notes.append("A win pays 1, a draw 0.5 and a loss 0.")
        return payoffs[None]

    def _reject_rows(self, is_invalid: Any, column: Column, detail: str) -> None:
        """Raise `InvalidInput` at `column` of the first row where `is_invalid`."""
        if is_invalid.any():
            row = self.table.rows[is_invalid.argmax()]
            cell = quote_text(row.get_cell(column.index))
            raise row.build_error(column.index, f"{cell} {detail}")


def _build_normal_form(tables: Floats, labels: list[list[str]]) -> dict[str, Any]:
    if len(labels) > 2:
        return {"kind": "n_player", "payoffs": tables, "actions": labels}
    fields = dict(zip(["payoffs", "opponent_payoffs"], tables, strict=False))
    return {"kind": "matrix", "actions": labels, **fields}


def _merge_labels(labels_by_state: tuple[list[str], ...]) -> list[str]:
    """Return one player's labels. All states share them, so each lists its index's names."""
    names: list[dict[str, None]] = [{} for _ in max(labels_by_state, key=len)]
    for labels in labels_by_state:
        for index, label in enumerate(labels):
            names[index][label] = None
    return [" | ".join(filter(None, labels))[:MAX_LABEL_LENGTH] for labels in names]
