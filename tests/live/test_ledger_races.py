"""A real host acts at chosen moments of one reading of its ledger."""

import pytest

from poireau.model.store import Store
from poireau.session.collect.ledger import Ledger
from poireau.sources.ledger import access as ledger_access
from poireau.sources.ledger.version2.layout import EVENT, RECORDS_OFFSET, RING_EVENTS, RING_OFFSET
from tests.support import SURE

FIRST, SECOND = SURE + 1, SURE + 2
HEAPS = [[SURE], [SURE, FIRST], [SURE], [], [SECOND], [SURE, SECOND]]


class Reading:
    """Runs actions round the next reads of the table and the ring, and can hide an event."""

    def __init__(self, host):
        access = ledger_access.in_process(host.pid)
        self._read, access.read = access.read, self.read
        self.before, self.after, self.hidden = {}, {}, None
        self.heap = Store()
        self.ledger = Ledger(self.heap, access)
        assert self.ledger.reload()

    def read(self, offset, size):
        self.before.pop(offset, lambda: None)()
        data = bytearray(self._read(offset, size))
        self.after.pop(offset, lambda: None)()
        if (
            self.hidden is not None
            and 0 <= (at := RING_OFFSET + EVENT.size * self.hidden - offset) < size
        ):
            data[at : at + 8] = bytes(8)
        return bytes(data)

    def sizes(self):
        return sorted(s.size for s in self.ledger.process.malloc.live.values() if s.size >= SURE)


def replace_a_block(host):
    """Takes the host through HEAPS, an event at a time."""
    host.tell("a", 1, FIRST)
    host.tell("free", 2)
    host.tell("a", 1, SECOND)
    host.tell("a", 1, SURE)


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("unwritten", range(len(HEAPS)))
def test_an_unwritten_event_gives_the_heap_just_before_or_after_it(puppet, moment, unwritten):
    host = puppet()
    host.tell("a", 1, SURE)
    reading = Reading(host)
    reading.hidden = reading.ledger.events + unwritten
    getattr(reading, moment)[RECORDS_OFFSET] = lambda: replace_a_block(host)
    assert reading.ledger.reload()
    assert reading.sizes() in HEAPS[unwritten : unwritten + 2]

    reading.hidden = None
    assert reading.ledger.follow()
    assert reading.sizes() == [SURE, SECOND]
    assert reading.heap.lost_events == 0


def test_a_ring_that_is_overwritten_as_it_is_read_leaves_the_table_alone(puppet):
    host = puppet()
    host.tell("a", 1, SURE)
    reading = Reading(host)
    reading.hidden = reading.ledger.events + 1
    reading.before[RECORDS_OFFSET] = lambda: replace_a_block(host)
    reading.after[RING_OFFSET] = lambda: host.tell("churn", RING_EVENTS, SURE)
    assert reading.ledger.reload()
    assert reading.sizes() == [SURE, SECOND]


def test_a_host_that_dies_as_it_is_read_is_shown_as_it_died(puppet, scratch):
    host = puppet(LEDGER_DIR=scratch)
    host.tell("a", 1, SURE)
    reading = Reading(host)

    def die():
        replace_a_block(host)
        host.tell("churn", RING_EVENTS, SURE)
        host.end("kill")

    reading.after[RECORDS_OFFSET] = die
    assert reading.ledger.reload()
    assert reading.ledger.process.state == "killed"
    assert reading.sizes() == [SURE, SECOND]
