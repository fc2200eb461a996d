"""Prints the catalog of games and algorithms."""

from sbr_core.errors import InvalidInput
from sbr_core.schema.messages import quote_text, suggest_choice
from sbr_service.cli.terminal import print_heading, print_json, print_line, print_table, wrap_text
from sbr_service.presentation import catalog
from sbr_service.schemas import CatalogAlgorithm


def show_catalog(as_json: bool) -> None:
    """Print every game and algorithm, as JSON if `as_json`."""
    games, algorithms = catalog.get_game_catalog().items, catalog.get_algorithm_catalog().items
    if as_json:
        print_json({"games": games, "algorithms": algorithms})
        return
    for title, entries in ("Games", games), ("Algorithms", algorithms):
        print_heading(title)
        print_table(
            ([entry.name, catalog.get_summary_sentence(entry.description)] for entry in entries),
            indent="  ",
        )
        print_line()
    print_line("`sbr catalog NAME` lists the parameters of a game or an algorithm.")


def show_entry(name: str, as_json: bool) -> None:
    """Print the description and parameters of the entry `name`, as JSON if `as_json`."""
    entries = {
        entry.name: entry
        for entry in [*catalog.get_game_catalog().items, *catalog.get_algorithm_catalog().items]
    }
    if name not in entries:
        suggestion = suggest_choice(name, entries)
        raise InvalidInput("", f"no game or algorithm is named {quote_text(name)}; {suggestion}")
    entry = entries[name]
    if as_json:
        print_json(entry)
        return
    print_heading(name)
    print(entry.description if "\n" in entry.description else wrap_text(entry.description))
    prefix = "game.params"
    if isinstance(entry, CatalogAlgorithm):
        prefix = "algorithm"
        print_line(f"Observes: {entry.observes}")
    for parameter in catalog.list_parameters(entry.parameters):
        print_line()
        default = f" (default: {parameter.default})" if parameter.default else ""
        print_heading(f"--set {prefix}.{parameter.name}=...{default}")
        if parameter.description:
            print(wrap_text(parameter.description, indent="    "))
