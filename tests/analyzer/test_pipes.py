import os
import tracemalloc

from poireau.system.pipes import PipeReader


def test_a_short_read_allocates_little_and_outlives_the_next():
    output, entrance = os.pipe()
    reader, pieces = PipeReader(output), []
    tracemalloc.start()
    for piece in (b"first", b"2nd"):
        os.write(entrance, piece)
        pieces.append(reader.read())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    os.close(entrance)
    assert [*pieces, reader.read()] == [b"first", b"2nd", b""]
    assert peak < 16384
    os.close(output)
