"""Checks the names of places: folders on object stores, and archives."""

import os
import re

from common.base.errors import UsageError

BIGTABLE = re.compile(r"bigtable://([\w.:-]+)/([\w-]+)/(\w[\w.-]{0,49})/?", re.ASCII)


def is_uri(text: str) -> bool:
    return "://" in text


def check_bucket(text: str, flag: str) -> str:
    """`text` without a slash at its end."""
    match = re.fullmatch(r"(s3|gs)://[\w.-]+((?:/[^/]+)*)/*", text)
    if (
        not match
        or {".", ".."} & set(match[2].split("/"))
        or re.search(r"[?#*\[\0-\x1f\ud800-\udfff]", text)
    ):
        raise UsageError(
            f"--{flag} must be a local folder, gs://BUCKET/PATH or s3://BUCKET/PATH with none of "
            f"? # * [ in it, not {text!r}."
        )
    return text.rstrip("/")


def check_archive(text: str, name: str) -> str:
    """`text` in its one spelling. `name` is the flag or setting that gave it."""
    if BIGTABLE.fullmatch(text):
        return text.rstrip("/")
    try:
        if is_uri(text):
            return check_bucket(text, name)
        if text and "\0" not in text:
            return os.path.abspath(os.path.expanduser(text))
    except UsageError:
        pass
    raise UsageError(
        f"{name} must be a local folder, s3://BUCKET/PATH, gs://BUCKET/PATH or "
        f"bigtable://PROJECT/INSTANCE/TABLE, not {text[:200]!r}."
    )
