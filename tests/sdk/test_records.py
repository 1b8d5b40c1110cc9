"""`opdock.records.dataclass` behaves as the standard one does."""

import dataclasses
import inspect
import pickle
import sys
from functools import partial
from typing import ClassVar

import pytest

from opdock import ops, records


def numerous(cls=None, **options):
    if cls is None:
        return partial(numerous, **options)
    return records.numerous(records.dataclass(cls, **options))


@pytest.fixture(
    params=[dataclasses.dataclass, records.dataclass, numerous],
    ids=["standard", "ours", "numerous"],
)
def dataclass(request):
    return request.param


def test_a_frozen_class(dataclass):
    @dataclass(frozen=True)
    class Point:
        x: int
        note: list = dataclasses.field(default_factory=list, compare=False, repr=False)

    class Mark(Point):
        pass

    point = Point(1, ["a"])
    assert point == Point(1) != Point(2)
    assert point != Mark(1)
    assert len({point, Point(1), dataclasses.replace(point, x=2)}) == 2
    assert repr(Mark(1)).endswith(".Mark(x=1)")
    with pytest.raises(dataclasses.FrozenInstanceError):
        point.x = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        del point.x


def test_the_other_options(dataclass):
    @dataclass
    class Changing:
        x: int

        def __repr__(self):
            return "its own"

    @dataclass(frozen=True, eq=False, kw_only=True)
    class Unique:
        x: int

    changing = Changing(1)
    changing.x = 2
    assert (changing, repr(changing), Changing.__hash__) == (Changing(2), "its own", None)
    assert len({Unique(x=1), Unique(x=1)}) == 2
    with pytest.raises(TypeError):
        Unique(1)


def test_a_subclass_adds_fields_and_is_checked(dataclass):
    @dataclass(frozen=True, kw_only=True)
    class Base:
        step: int = 1

        def __post_init__(self):
            if self.step < 1:
                raise ValueError(self)

    @dataclass(frozen=True)
    class Derived(Base):
        size: int

    assert list(inspect.signature(Derived).parameters) == ["size", "step"]
    assert (vars(Derived(3)), Base(step=2).step) == ({"step": 1, "size": 3}, 2)
    with pytest.raises(ValueError, match="step=0, size=3"):
        Derived(3, step=0)


def test_the_standard_decorator_and_patterns_take_it_for_their_own(dataclass):
    @dataclass(frozen=True)
    class Base:
        unit: ClassVar[str] = "m"
        x: int = dataclasses.field(default=1, repr=False)

    @dataclasses.dataclass(frozen=True)
    class Derived(Base):
        y: int = 2

    assert (dataclasses.asdict(Derived()), Base.x, Base.unit) == ({"x": 1, "y": 2}, 1, "m")
    assert Base.__match_args__ == ("x",)


def test_fields_come_from_every_base_and_keep_their_own_options(dataclass):
    first, second = (dataclass(type(x, (), {"__annotations__": {x: int}})) for x in "ab")

    @dataclass
    class Both(first, second):
        c: int = dataclasses.field(kw_only=True)

    assert vars(Both(1, 2, c=3)) == {"b": 1, "a": 2, "c": 3}
    with pytest.raises(TypeError):
        Both(1, 2, 3)
    with pytest.raises(ValueError, match="default_factory"):
        dataclass(type("Shared", (), {"__annotations__": {"x": list}, "x": []}))


def test_an_operator_pickles():
    assert pickle.loads(pickle.dumps(ops.Clip(0, 6))) == ops.Clip(0, 6)


@pytest.mark.parametrize(
    ("positional", "named"),
    [((), {}), ((1, 2, 3), {}), ((1,), {"x": 1}), ((1,), {"other": 1}), ((), {"y": 1})],
)
def test_wrong_arguments_are_refused(dataclass, positional, named):
    @dataclass
    class Point:
        x: int
        y: int = 0

    assert vars(Point(2, y=1)) == {"x": 2, "y": 1}
    with pytest.raises(TypeError, match=r"Point\.__init__"):
        Point(*positional, **named)


def test_a_default_cannot_come_before_a_field_that_has_none(dataclass):
    class Point:
        x: int = 0
        y: int

    with pytest.raises(TypeError, match="default"):
        dataclass(Point)


def test_a_debugger_adds_nothing_to_a_record():
    def inspect_locals(frame, event, argument):
        seen.update(frame.f_locals)
        return inspect_locals

    seen, usual = set(), sys.gettrace()
    sys.settrace(inspect_locals)
    try:
        clip = ops.Clip(0, 6)
    finally:
        sys.settrace(usual)
    assert seen >= {"self", "low"}
    assert vars(clip) == {"low": 0, "high": 6}


def test_a_postponed_class_variable_is_no_field(dataclass):
    @dataclass
    class Length:
        unit: "ClassVar[str]" = "m"
        x: "int" = 0

    assert [field.name for field in dataclasses.fields(Length)] == ["x"]
