"""Fixtures of the reader's tests."""

import pytest

import ogive


@pytest.fixture
def read_text(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "data.csv").write_bytes(text.encode(encoding))
        return ogive.read(tmp_path / "data.csv", **options)

    return read
