"""The address of a MongoDB server, and how its secrets are kept out of all that is stored or shown.

Where an address enters, `concealed` moves its secrets into this process's environment, which local
workers inherit. From then on it has ``***`` in their place, until `Address.revealed` is given to
the driver.
"""

import dataclasses
import os
import re
from typing import Self
from urllib.parse import unquote

from shardwright.core.errors import UsageError

# Whole addresses, one on each line.
VARIABLE = "SHARDWRIGHT_MONGODB_URI"
SCHEMES = ("mongodb://", "mongodb+srv://")
HIDDEN = "***"

_HOST = r"(?:[\w.%-]+|\[[\w:.%]+\])(?::\d+)?"
# It is strict, since with a stray @ or / a part of the password would pass for a host or a name.
_ADDRESS = re.compile(
    r"(?P<scheme>mongodb(?:\+srv)?://)"
    r"(?:(?P<user>[^:/?@\n]+)(?::(?P<password>[^/?@\n]*))?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)"
    r"(?:/(?P<database>[^/?@:=&\s]*)/?)?"
    r"(?:\?(?P<options>(?:\w+=[^&;@\n]*(?:[&;]|$))*))?"
)
_SECRET_OPTION = re.compile(r"\w*(pas+w|pwd|secret|token)\w*=|.*AWS_SESSION_TOKEN", re.IGNORECASE)
_MAY_HOLD_SECRET = re.compile(
    r"""
    \s*[\w+.-]*://[^/@]*:.*@                  # a login after any scheme
    | \W*mongo[\w+]*(:|//).*:.*@              # or after ours, with a slash or a colon missing
    | (.*://|\W*mongo).*\?.*(pas+w\w*=|token:)  # a secret option
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_LOGIN = re.compile(r":(?!//).*@", re.DOTALL)


@dataclasses.dataclass(frozen=True, repr=False)
class Address:
    """The parts are percent-encoded, as they were typed."""

    scheme: str
    user: str
    password: str
    hosts: str
    database: str
    options: tuple[str, ...]
    """Each is ``name=value``."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _ADDRESS.fullmatch(text)):
            raise UsageError(
                "an address is mistyped. It is not shown, as it may hold a password. For MongoDB, "
                "write mongodb://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, "
                "and percent-encode any of @ : / ? & % in a part, such as %40 for @."
            )
        parts = found.groupdict("")
        options = tuple(filter(None, re.split("[&;]", parts.pop("options"))))
        return cls(**parts, options=options)

    @property
    def text(self) -> str:
        login = ":".join(filter(None, [self.user, self.password]))
        options = f"?{'&'.join(self.options)}" if self.options else ""
        return f"{self.scheme}{login}{'@' * bool(login)}{self.hosts}/{self.database}{options}"

    @property
    def server(self) -> str:
        """For messages and manifests, which need neither login nor options."""
        return self.scheme + self.hosts

    @property
    def secrets(self) -> list[str]:
        options = filter(_SECRET_OPTION.match, self.options)
        values = [self.password, *(option.partition("=")[2] for option in options)]
        return [value for value in values if value not in ("", HIDDEN)]

    def hidden(self) -> Self:
        options = tuple(_hidden(o) if _SECRET_OPTION.match(o) else o for o in self.options)
        return dataclasses.replace(self, password=self.password and HIDDEN, options=options)

    def revealed(self) -> Self:
        """With the secrets of an address in `VARIABLE` that has the same user and hosts."""
        whole = self
        same = (each for each in _known() if (each.user, each.hosts) == (self.user, self.hosts))
        if known := min(same, key=lambda each: each.database != self.database, default=None):
            values = {_hidden(option): option for option in known.options}
            options = tuple(values.get(option, option) for option in self.options)
            password = known.password or self.password
            whole = dataclasses.replace(self, password=password, options=options)
        if whole.password == HIDDEN or any(o == _hidden(o) for o in whole.options):
            raise UsageError(
                f"{self.server}: a password is no part of a job, and this process has none. "
                f"Set {VARIABLE} to the whole address, in the environment of every worker."
            )
        return whole

    def scrubbed(self, message: str) -> str:
        """A message of the driver, which may quote a value that it refuses."""
        for secret in self.secrets:
            for spelling in secret, unquote(secret), *re.split("[,:]", unquote(secret)):
                if spelling:
                    message = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", HIDDEN, message)
        return message


def is_database(location: str) -> bool:
    return location.startswith(SCHEMES)


def concealed(location: str) -> str:
    """Moves the secrets of an address to `VARIABLE`. A path is given back as it is.

    Raises `UsageError` for what may be a mistyped address.
    """
    if not (is_database(location) or _MAY_HOLD_SECRET.match(location)):
        return location
    address = Address.parse(location)
    if address.secrets:
        others = (each.text for each in _known() if each.hidden() != address.hidden())
        os.environ[VARIABLE] = "\n".join([address.text, *others])
    return address.hidden().text


def without_login(text: str) -> str:
    """For a message that quotes what was typed, which may have been meant as an address."""
    if re.search(r"mongo[\w+]*://", text):
        text = re.sub(r"\?.*", f"?{HIDDEN}", text, flags=re.DOTALL)
    return _LOGIN.sub(f":{HIDDEN}@", text)


def _hidden(option: str) -> str:
    return f"{option.partition('=')[0]}={HIDDEN}"


def _known() -> list[Address]:
    lines = filter(None, map(str.strip, os.environ.get(VARIABLE, "").split("\n")))
    try:
        return list(map(Address.parse, lines))
    except UsageError as error:
        raise UsageError(f"{VARIABLE}: {error}") from None
