"""What messages keep out."""

import pytest

from deceptray.errors import redact


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("s3://KEY:se/cr+et@bucket/run", "s3://bucket/run"),
        ("see https://host/a.csv?X-Amz-Signature=abc&b=1 now", "see https://host/a.csv now"),
        ("simplecache::ftp://me:p@ss@host/x", "simplecache::ftp://host/x"),
        ("s3://bucket/model@v2/a?.csv", "s3://bucket/model@v2/a?.csv"),
    ],
)
def test_credentials_leave_urls(text, clean):
    assert redact(text) == clean
