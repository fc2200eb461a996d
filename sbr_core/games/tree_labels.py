"""The names that make a game tree's policies readable, and the outline that draws a small tree."""

from sbr_core.schema.base import OutputModel


class InformationSetLabel(OutputModel):
    name: str
    actions: list[str]


class TreeNode(OutputModel):
    """A node of a tree whose nodes are listed in preorder."""

    depth: int
    action: str | None
    """The label of the action that leads here. Null at the root."""
    probability: float | None = None
    """That of `action`, if chance takes it."""
    player: int | None = None
    """Who acts here, from 1. Null at a chance node or a terminal."""
    information_set: int | None = None
    """An index into that player's information sets."""
    payoffs: list[float] | None = None
    """At a terminal: each player's total along the path."""
