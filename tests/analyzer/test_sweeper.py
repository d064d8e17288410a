import gc
import weakref

import pytest

from poireau.system.sweeper import Sweeper


class Knot:
    def __init__(self):
        self.itself = self


class Clock:
    """Each collection moves it on by the cost."""

    def __init__(self):
        self.now = self.cost = 0.0

    def on_collection(self, phase, _):
        self.now += self.cost if phase == "stop" else 0


@pytest.fixture
def clock():
    clock = Clock()
    gc.disable()
    gc.callbacks.append(clock.on_collection)
    yield clock
    gc.callbacks.remove(clock.on_collection)
    gc.enable()


@pytest.mark.parametrize(("cost", "sweeps"), [(0.001, [30, 60, 90, 120]), (0.065, [30, 100])])
def test_sweeps_are_half_a_minute_apart_and_take_a_thousandth_of_the_time(clock, cost, sweeps):
    sweeper, swept = Sweeper(lambda: clock.now), []
    clock.cost = cost
    for second in range(0, 130, 10):
        clock.now = second
        garbage = weakref.ref(Knot())
        sweeper.sweep_if_due()
        if not garbage():
            swept.append(second)
    assert swept == sweeps
