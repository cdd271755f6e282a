"""Basic auth against bcrypt hashes. A password is hashed once, so a known client never waits for bcrypt."""

import base64
import hmac
import importlib
import os
import re
from collections import deque
from collections.abc import Mapping

from hip_exporter.config.document import Entry
from hip_exporter.errors import UserError

_HASH = re.compile(r"\$2[aby]\$([0-9]{2})\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
_COSTS = range(4, 19)
_BCRYPT_INPUT_BYTES = 72  # htpasswd ignores the rest, and the bcrypt package refuses it

Users = Mapping[bytes, bytes]  # hashes, by name


def read_users(section: Entry) -> Users:
    """Read `basic_auth_users`. Raises UserError."""
    users = {name.encode(errors="replace"): entry.parse(_hash) for name, entry in section.entries().items()}
    try:
        importlib.import_module("bcrypt")
    except ImportError:
        raise section.error("needs the bcrypt package; install hip-exporter with its `auth` extra") from None
    return users


def _hash(text: str) -> bytes:
    match = _HASH.fullmatch(text)
    if match is None or int(match[1]) not in _COSTS:  # the text may be a password, so it is not shown
        raise UserError("not a bcrypt hash of cost 4 to 18; make one with `htpasswd -nBC 10 USER`")
    return text.encode()


class Passwords:
    """Remembers which credentials were right, as keyed digests. Wrong ones cannot push those out."""

    def __init__(self) -> None:
        self._key = os.urandom(32)
        self._right: dict[bytes, bytes] = {}  # by user
        self._wrong: deque[bytes] = deque(maxlen=256)

    def recall(self, users: Users, authorization: str) -> bool | None:
        """Say whether the header is right, or give None until `check` has seen it."""
        credentials = _credentials(authorization)
        if credentials is None:
            return False
        digest = self._digest(users, *credentials)
        if hmac.compare_digest(self._right.get(credentials[0], b""), digest):
            return True
        return False if digest in tuple(self._wrong) else None  # a copy, since `check` may be adding to it

    def check(self, users: Users, authorization: str) -> None:
        """Try the header against its bcrypt hash, which is slow, and remember the answer."""
        credentials = _credentials(authorization)
        if credentials is None or not users:
            return
        import bcrypt  # of the extra `auth`

        user, password = credentials
        # An unknown user takes as long as a known one, so timing gives no names away.
        matches = bcrypt.checkpw(password, users.get(user) or next(iter(users.values())))
        if matches and user in users:
            self._right[user] = self._digest(users, user, password)
        else:
            self._wrong.append(self._digest(users, user, password))

    def _digest(self, users: Users, user: bytes, password: bytes) -> bytes:
        return hmac.digest(self._key, b":".join((users.get(user, b""), user, password)), "sha256")


def _credentials(authorization: str) -> tuple[bytes, bytes] | None:
    scheme, _, encoded = authorization.partition(" ")
    try:
        user, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
    except ValueError:
        return None
    if scheme.lower() != "basic" or not colon or b"\0" in password:
        return None
    return user, password[:_BCRYPT_INPUT_BYTES]
