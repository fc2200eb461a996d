"""Game trees for tests, and plain recursive computations on their JSON form."""

from itertools import product

import numpy as np


def build_catalog_tree(name, **params):
    return {"kind": "catalog", "name": name, "params": params}


REFERENCE_GAMES = {
    "kuhn": build_catalog_tree("kuhn_poker"),
    "kuhn, 3 players": build_catalog_tree("kuhn_poker", players=3),
    "leduc": build_catalog_tree("leduc_poker"),
    "goofspiel 4": build_catalog_tree("goofspiel"),
    "goofspiel 5": build_catalog_tree("goofspiel", cards=5),
    "liar's dice": build_catalog_tree("liars_dice"),
}


def build_random_tree(seed, player_count=2, depth=3, is_zero_sum=False, scale=1.0):
    """Return a tree with perfect recall, chance, and payoffs at every node.

    A player sees its own moves, and each other move with probability one half.
    """
    rng, nodes, action_counts = np.random.default_rng(seed), {}, {}

    def add_node(name, views):
        payoffs = rng.uniform(-scale, scale, player_count).tolist()
        nodes[name] = node = {"payoffs": [payoffs[0], -payoffs[0]] if is_zero_sum else payoffs}
        if len(name) > depth or (len(name) > 2 and rng.random() < 0.2):
            return
        player, action_count = int(rng.integers(player_count + 1)), int(rng.choice([1, 2, 2, 2, 3]))
        if player == player_count:
            node["chance"] = rng.dirichlet(np.ones(action_count)).tolist()
        else:
            action_count = action_counts.setdefault((player, views[player]), action_count)
            node |= {"player": player + 1, "information_set": views[player]}
        node["next"] = [f"{name}{action}" for action in range(action_count)]
        is_seen = rng.random(player_count) < 0.5
        for action, child in enumerate(node["next"]):
            suffixes = [
                f"!{action}" if viewer == player else f"?{action}" * int(is_seen[viewer])
                for viewer in range(player_count)
            ]
            add_node(child, [view + suffix for view, suffix in zip(views, suffixes, strict=True)])

    add_node("r", ["start"] * player_count)
    return {"kind": "extensive", "root": "r", "nodes": nodes}


def build_chain(depth):
    """Return a one-player tree in which each of `depth` moves stops, or continues and earns 1."""
    nodes = {}
    for index in range(depth):
        nodes[f"n{index}"] = {"player": 1, "next": [f"stop{index}", f"n{index + 1}"]}
        nodes[f"stop{index}"] = {"payoffs": [index]}
    return {"kind": "extensive", "root": "n0", "nodes": nodes | {f"n{depth}": {"payoffs": [depth]}}}


def compute_expected_payoffs(spec, get_probabilities, name=None):
    """`get_probabilities(player, information_set)` takes a player from 0."""
    node = spec["nodes"][name or spec["root"]]
    payoffs = np.array(node["payoffs"])
    if "next" not in node:
        return payoffs
    weights = node.get("chance") or get_probabilities(node["player"] - 1, node["information_set"])
    return payoffs + sum(
        weight * compute_expected_payoffs(spec, get_probabilities, child)
        for weight, child in zip(weights, node["next"], strict=True)
        if weight
    )


def to_normal_form(spec, labels, policies):
    """Return `[player, strategy 1, ...]` payoffs, and `policies` as mixed strategies."""
    names = [[label.name for label in sets] for sets in labels]
    strategies = [list(product(*(range(len(label.actions)) for label in sets))) for sets in labels]

    def compute_pure_payoffs(profile):
        def get_probabilities(player, name):
            index = names[player].index(name)
            return np.eye(len(labels[player][index].actions))[profile[player][index]]

        return compute_expected_payoffs(spec, get_probabilities)

    tables = np.array(list(map(compute_pure_payoffs, product(*strategies))))
    mixed = [
        np.array([np.prod([row[a] for row, a in zip(policy, pure, strict=True)]) for pure in pures])
        for policy, pures in zip(policies, strategies, strict=True)
    ]
    return tables.T.reshape(len(labels), *map(len, strategies)), mixed
