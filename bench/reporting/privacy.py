"""Text that can be shared: no folder, which may name a user, and nothing like a key."""

import re
from functools import lru_cache
from pathlib import Path

# A user's name may hold spaces, where a path in a sentence otherwise ends at one.
HOME = re.compile(
    r"(?<![\w.])(?:[A-Za-z]:|/mnt/[a-z]|/var|/Volumes/[^/\n]+)?"
    r"[/\\]+(?:home|Users)[/\\]+(?:[^/\\\n:'\"]{1,40}(?=[/\\])|[^\s/\\]+)"
)
FOLDERS = re.compile(r"(?<![\w:/\\.)\]])(?:~|[A-Za-z]:|[/\\]+[^\s/\\]+)(?:[/\\]+[^\s/\\]+)*[/\\]+")
KEY = re.compile(r"\b(?:sk-[\w-]{12,}|hf_[A-Za-z0-9]{20,})|(?<=Bearer )\S+")
# XML, and so SVG, cannot hold these.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@lru_cache(maxsize=4096)
def shareable(text: str) -> str:
    """On one line. Of a path, only the file's name is left."""
    if len((home := Path.home()).parts) > 1:
        text = re.sub(rf"(?<![\w.]){re.escape(str(home))}(?![\w-])", "~", text)
    text = FOLDERS.sub("", HOME.sub("~", text))
    return UNPRINTABLE.sub(" ", KEY.sub("(key)", text))
