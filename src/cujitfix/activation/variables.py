"""Sets variables for the length of an import. Imports may be nested, and may overlap in threads."""

import os

from cujitfix.system.locking import process_lock

_users_values: dict[str, str | None] = {}
_in_force: "list[ImportVariables]" = []  # the oldest first


def _put(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def set_for_good(name: str, value: str | None) -> None:
    _put(name, value)
    if name in _users_values:
        _users_values[name] = value


def keep_for_good(name: str) -> None:
    """If it is set only for another import, and takes the place of no value of the user's."""
    if name in _users_values and _users_values[name] is None:
        _users_values[name] = os.environ.get(name)


class ImportVariables:
    """Those of one import. It also holds those that it finds in force, since its plan counts on them."""

    def __init__(self) -> None:
        self._values: dict[str, str | None] = {}
        for other in _in_force:
            self._values |= other._values
        _in_force.append(self)

    def __bool__(self) -> bool:
        return bool(self._values)

    def set(self, name: str, value: str | None) -> None:
        _users_values.setdefault(name, os.environ.get(name))
        self._values[name] = value
        _put(name, value)

    def release(self) -> None:
        """Each goes back to the value of the latest import that still holds it, or else to the user's."""
        with process_lock:
            _in_force.remove(self)
            for name, value in self._values.items():
                held = [other._values[name] for other in _in_force if name in other._values]
                if os.environ.get(name) not in (value, *held):  # the program has set it since
                    _users_values[name] = os.environ.get(name)
                else:
                    _put(name, held[-1] if held else _users_values[name])
                if not held:
                    del _users_values[name]
