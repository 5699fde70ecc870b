"""A NamedTuple for the start-up path, where importing `typing` and compiling code for each class are too slow."""

from operator import itemgetter

__all__ = ["Record"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NamedTuple as Record
else:

    class _Signature:
        """For help() and inspect."""

        def __get__(self, _, record):
            from inspect import Parameter, Signature

            kind, default = Parameter.POSITIONAL_OR_KEYWORD, record._defaults.get
            return Signature([Parameter(name, kind, default=default(name, Parameter.empty)) for name in record._fields])

    class Record(tuple):
        __signature__ = _Signature()

        def __init_subclass__(cls):
            cls._fields = cls.__match_args__ = tuple(cls.__annotations__)
            own = vars(cls)
            cls._defaults = {name: own[name] for name in cls._fields if name in own}
            for index, name in enumerate(cls._fields):
                setattr(cls, name, property(itemgetter(index)))

        def __new__(cls, *values, **named):
            defaults = cls._defaults
            try:
                rest = [named.pop(name) if name in named else defaults[name] for name in cls._fields[len(values) :]]
            except KeyError as name:
                raise TypeError(f"{cls.__name__} needs its field {name}") from None
            if named or len(values) > len(cls._fields):
                raise TypeError(f"{cls.__name__} has the fields {cls._fields}")
            return tuple.__new__(cls, (*values, *rest))

        def __getnewargs__(self):
            return tuple(self)

        def _asdict(self):
            return dict(zip(self._fields, self, strict=True))

        def _replace(self, **changes):
            values = list(map(changes.pop, self._fields, self))
            return type(self)(*values, **changes)  # which refuses any change that is left

        def __repr__(self):
            return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"
