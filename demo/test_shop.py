"""A test that passes, and keeps 80 MB. docs/guides.md makes it fail."""

import shop


def test_log_in() -> None:
    for user in range(20_000):
        shop.log_in(user)
