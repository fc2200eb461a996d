"""Routes that list the built-in games and algorithms."""

from fastapi import APIRouter

from sbr_service.presentation import catalog
from sbr_service.schemas import AlgorithmCatalog, GameCatalog

router = APIRouter(prefix="/v1/catalog", tags=["catalog"])


@router.get("/games", operation_id="list_catalog_games")
def list_catalog_games() -> GameCatalog:
    """List the built-in games, each with the schema of its `params`."""
    return catalog.get_game_catalog()


@router.get("/algorithms", operation_id="list_algorithms")
def list_algorithms() -> AlgorithmCatalog:
    """List the algorithms, each with what it observes and the schema of its parameters."""
    return catalog.get_algorithm_catalog()
