"""What differs in gVisor. `./make.sh field gvisor` tries a real one."""

import os

import pytest

from poireau.attach.image import Image, Object
from poireau.messages import PoireauError
from poireau.target import memory

_DT_STRTAB, _LOADED = 5, 0x7F56D09A8000


@pytest.mark.parametrize("linked", [0, 0xFFFFFFFFFF700000])
@pytest.mark.parametrize("is_relocated", [False, True])
def test_a_table_is_found_wherever_its_object_was_linked(linked, is_relocated):
    tag = (_LOADED if is_relocated else linked) + 0x200
    owner = Object((_LOADED - linked) % 2**64, _LOADED + 0x400, {_DT_STRTAB: tag})
    assert Image._table(owner, _DT_STRTAB) == _LOADED + 0x200


def test_without_pagemap_no_page_is_read(monkeypatch):
    monkeypatch.setattr(memory, "has_pagemap", lambda: False)
    with pytest.raises(OSError, match="pagemap"):
        memory.ProcessMemory(os.getpid())
    with pytest.raises(PoireauError, match="`why` needs /proc/PID/pagemap"):
        memory.require_pagemap("why")
