"""The Flex Template's main: turns its parameters into a Shardwright command.

Dataflow adds its own flags, among them ``--template_location``. So the command describes the job
and returns, and the job's last step publishes the dataset.
"""

import argparse
import shlex
import sys

from pipelines import cli
from shardwright.core import addresses
from shardwright.core.errors import UsageError


def _words(text: str) -> list[str]:
    """Its errors do not quote the text, as argparse's own would."""
    try:
        words = shlex.split(text)
        databases = map(addresses.Address.parse, filter(addresses.is_database, words))
        if any(address.secrets for address in databases):
            raise UsageError(
                "an address has a password, and Dataflow stores a template's parameters with the "
                f"job. Change the password, and set {addresses.VARIABLE} on the workers instead."
            )
    except (ValueError, UsageError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return words


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--command", default="images")
    parser.add_argument("--inputs", required=True, type=_words)
    parser.add_argument("--output", required=True)
    parser.add_argument("--flags", default=[], type=_words)
    given, dataflows = parser.parse_known_args()
    return cli.main([given.command, *given.inputs, "-o", given.output, *given.flags, *dataflows])


if __name__ == "__main__":
    sys.exit(main())
