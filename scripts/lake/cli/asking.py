"""Asks before a command overwrites something."""

import sys

import click


def agreed(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        return False  # A script is running the command, and there is nobody to ask.
