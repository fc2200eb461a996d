"""Classes by name: the built-in ones, and plug-ins from this process's own environment."""

import os
import threading
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
lazy from importlib.metadata import entry_points

from sbr_core.errors import SbrError
from sbr_core.schema.messages import quote_text

# Shared by all registries, because one plug-in module may register in several.
_LOAD_LOCK = threading.RLock()


class Registry[T](UserDict[str, type[T]]):
    """Plug-ins load at the first listing or unknown name, so built-in names never wait for them.

    They are the classes in the entry-point `group`, and those that the modules named in
    `SBR_PLUGINS` register on import. `get_name` validates a class and returns its name.
    """

    def __init__(
        self, group: str, get_name: Callable[[type[T]], str], built_ins: Iterable[type[T]]
    ) -> None:
        super().__init__({get_name(built_in): built_in for built_in in built_ins})
        self._group = group
        self._get_name = get_name
        self._built_in_names = frozenset(self.data)
        self._has_started_loading = False

    def register(self, plugin_class: type[T]) -> None:
        """Add `plugin_class`. It may replace a plug-in, as rerunning a notebook cell does."""
        name = self._get_name(plugin_class)
        if name in self._built_in_names:
            raise SbrError(f"{quote_text(name)} is a built-in name; give the plug-in another")
        self.data[name] = plugin_class

    def __contains__(self, name: object) -> bool:
        return name in self.data or name in self._load_plugins()

    def __missing__(self, name: str) -> type[T]:
        return self._load_plugins()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._load_plugins()))

    def __len__(self) -> int:
        return len(self._load_plugins())

    def _load_plugins(self) -> dict[str, type[T]]:
        with _LOAD_LOCK:
            if self._has_started_loading:
                return self.data
            self._has_started_loading, source = True, ""
            try:
                for source in os.environ.get("SBR_PLUGINS", "").replace(",", " ").split():
                    import_module(source)
                for entry_point in entry_points(group=self._group):
                    source = entry_point.value
                    self.register(entry_point.load())
            except Exception as error:
                # A later call must fail too, instead of using an incomplete registry.
                self._has_started_loading = False
                raise SbrError(f"cannot load the plug-in {source}: {error!r}") from error
            return self.data
