"""Keeps the names in a model from being read as anything but text."""

import re
from urllib.parse import quote

_NOT_A_PLAIN_MEMBER = re.compile(r"(^|[/\\])\.\.[/\\]")


def printable(text: str) -> str:
    """Escape control characters, so that a name in a model cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def archive_member(name: str) -> str:
    """`name`, percent-encoded if unpacking could follow it upwards or a zip file cannot hold it.

    Other slashes stay: exporters give names such as "/fc/Gemm_output_0".
    """
    if name.isprintable() and not _NOT_A_PLAIN_MEMBER.search(name):
        return name
    return quote(name, safe="", errors="surrogatepass")
