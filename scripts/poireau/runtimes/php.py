"""PHP."""

from typing import ClassVar

from poireau.runtimes.base import Runtime
from poireau.target.memory import PAGE, Region
from poireau.target.tally import Tally
from poireau.units import MIB

_HEAP, _CHUNK = "PHP's heap", 2 * MIB


class Php(Runtime):
    name = language = "php"
    symbols = ("zend_execute",)
    files = r"(?:lib)?php(?:-fpm|-cgi)?[\d.]*(?:\.so)?"
    script_suffixes = "php"
    settings: ClassVar = {"USE_ZEND_ALLOC": "0", "USE_TRACKED_ALLOC": "1"}
    is_costly = True
    remark = (
        "USE_ZEND_ALLOC=0 shows PHP's own objects, and can take several times the CPU; "
        "USE_TRACKED_ALLOC=1 keeps memory_limit working. Leave both out to watch only libraries."
    )
    gain = "PHP's own objects"
    proofs = ("USE_ZEND_ALLOC=0",)
    teardown = r"php_request_shutdown|php_module_shutdown"
    language_number = 4
    frames_need_settings = False
    regions: ClassVar = {_HEAP: "With USE_ZEND_ALLOC=0 its blocks are sampled like any other."}

    def claim(self, tally: Tally, region: Region) -> None:
        """A chunk points to its heap, which lies in the first chunk, and is on a ring of chunks."""
        for chunk in range(region.start + -region.start % _CHUNK, region.end, _CHUNK):
            tally.check_time()
            heap, after, before = tally.memory.words(chunk, 3)
            if 0 < heap % _CHUNK < PAGE and after and not (after | before) % _CHUNK:
                tally.claim(chunk, chunk + _CHUNK, ("mappings", _HEAP))
