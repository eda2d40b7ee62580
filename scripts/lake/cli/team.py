"""`lake team` and `lake sandbox`."""

import json
from collections.abc import Sequence

import click

from lake import mirror
from lake.cli.app import main, say
from lake.cli.terminal import format_option, print_table
from lake.settings import Settings, load_settings
from lake.team.roles import ANALYST, DEVELOPER, ROLES, Member


@main.group()
def team() -> None:
    """Manage who may read and write a lake on PostgreSQL.

    \b
    Example:
      lake team add ann --role developer
    """


@team.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(ROLES),
    required=True,
    help="A deployer writes prod, a developer their own sandbox, and ci the CI sandboxes; all "
    "three read all of prod. An analyst reads the marts and what is granted, and writes nothing.",
)
def add(name: str, role: str) -> None:
    """Create a member's login, and write their settings to a file for you to hand over.

    \b
    Example:
      lake team add ann --role developer
    """
    from lake.team import members

    settings = load_settings()
    member = members.add(settings, name, role)
    _serve(settings, [member])
    say(f"Added {member.name} ({role}). Give them this file, to use as their .env:")
    click.echo(members.env_file(settings, member))
    if settings.prod.on_s3:
        say(f"They also need an S3 key that has this policy: lake team policy {member.name}")


@team.command()
@click.argument("name")
def reset(name: str) -> None:
    """Give a member a new password, and end their sessions.

    \b
    Example:
      lake team reset ann
    """
    from lake.team import members

    settings = load_settings()
    member = members.reset(settings, name)
    _serve(settings, [member])
    say(f"The new password of {member.name} is in:")
    click.echo(members.env_file(settings, member))


@team.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Remove a member's login, and end their sessions. Their sandbox stays.

    \b
    Example:
      lake team revoke ann
    """
    from lake.team import members

    settings = load_settings()
    member = members.revoke(settings, name)
    say(f"Revoked {member.name}.")
    if settings.prod.on_s3:
        say("Now delete their S3 key, which still works.")
    if member.role == DEVELOPER:
        say(f"To remove their sandbox: lake sandbox drop {member.writes}")


@team.command()
def upgrade() -> None:
    """Apply this release's rights and limits to an existing team.

    The administrator runs it once after upgrading datalake, and before upgrading PostgreSQL 15.
    Running it again changes nothing.

    \b
    Example:
      lake team upgrade
    """
    from lake.team import members

    settings = load_settings()
    everybody = members.upgrade(settings)
    _serve(settings, everybody)
    analysts = [each.name for each in everybody if each.role == ANALYST]
    say("Analysts read only the marts and what is granted: see `lake team list`.")
    if analysts and settings.prod.on_s3:
        say(f"Now replace the S3 policy of {', '.join(analysts)}: see `lake team policy`.")


@team.command("list")
@format_option("table", "json")
def list_members(style: str) -> None:
    """Show the members, and what each may read and write.

    \b
    Example:
      lake team list
    """
    from lake.team import members, row_security

    settings = load_settings()
    team, readers = members.members(settings), members.readers_by_table(settings)
    rows: list[Sequence[object]] = []
    for each in team:
        reads = each.reads(readers)
        if style == "json":
            rows.append((each.name, each.role, each.login, each.writes, reads))
        else:  # One line for each table.
            first, *rest = ["all of prod"] if reads == ["*"] else reads or ["nothing yet"]
            rows.append((each.name, each.role, each.login, each.writes, first))
            rows += [(None, None, None, None, table) for table in rest]
    _print(["name", "role", "login", "writes", "reads"], rows, style, "There are no members yet.")
    if team and readers is None:
        say(f"Grants are not applied yet. {row_security.UPGRADE_HINT}")


@team.command()
@click.argument("name", required=False)
@click.option(
    "--principal",
    metavar="ARN",
    help="Print a bucket policy for this S3 user. {name} stands for each member's name.",
)
def policy(name: str | None, principal: str | None) -> None:
    """Print the S3 policy for a member's key, or the bucket's policy for the whole team.

    \b
    Examples:
      lake team policy ann
      lake team policy --principal 'arn:aws:iam::123456789012:user/{name}'
    """
    from lake.team import members, policies

    settings = load_settings()
    if principal:
        chosen = [members.find(settings, name)] if name else members.members(settings)
        document = policies.bucket_policy(settings, chosen, principal)
    elif name:
        document = policies.user_policy(settings, members.find(settings, name))
    else:
        raise click.UsageError("Give a member's NAME, or --principal for the whole team.")
    click.echo(policies.as_text(document))


@main.group()
def sandbox() -> None:
    """List and drop the sandboxes of developers and of CI.

    \b
    Example:
      lake sandbox drop --target dev
    """


@sandbox.command("list")
@format_option("table", "json")
def list_sandboxes(style: str) -> None:
    """Show each sandbox, when it was last written (UTC), and its size.

    \b
    Example:
      lake sandbox list
    """
    from lake.team.sandboxes import sandboxes

    rows = [
        (each.name, each.last_used and f"{each.last_used:%Y-%m-%d %H:%M:%S}", each.files, each.size)
        for each in sandboxes(load_settings())
    ]
    _print(["name", "last_used", "files", "bytes"], rows, style, "There are no sandboxes.")


@sandbox.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--target", "-t", type=click.Choice(("dev", "ci")), help="That target's sandbox.")
@click.option(
    "--stale",
    metavar="DAYS",
    type=click.IntRange(0, 36500),
    help="Every CI sandbox that has not been written for this many days.",
)
@click.option("--dry-run", is_flag=True, help="Only name them.")
def drop(names: tuple[str, ...], target: str | None, stale: int | None, dry_run: bool) -> None:
    """Delete sandboxes, with all that was built or landed in them.

    \b
    Examples:
      lake sandbox drop --target dev
      lake sandbox drop --stale 3
    """
    from lake.team import sandboxes

    if not (names or target or stale is not None):
        raise click.UsageError("Say which: give a NAME, --target or --stale.")
    settings = load_settings()
    chosen = [sandboxes.named(settings, name).name for name in names]
    if target:
        chosen.append(settings.lake_for(target).name)
    if stale is not None:
        chosen += sandboxes.stale(settings, stale)
    if not chosen:
        say("No CI sandbox is stale.")
    present = {each.name for each in sandboxes.sandboxes(settings)} if dry_run else set()
    for name in dict.fromkeys(chosen):
        if name in present if dry_run else sandboxes.drop(settings, name):
            click.echo(f"{'Would drop' if dry_run else 'Dropped'} {name}.")
        else:
            say(f"There is no sandbox {name}.")


def _serve(settings: Settings, people: Sequence[Member]) -> None:
    """Grants these members the mirror's tables, and gives any analyst a verdict to read."""
    from lake.ducklake.catalogs import catalog_of
    from lake.health.verdict import share_verdict
    from lake.records.side_files import best_effort

    mirror.follow(settings)
    if catalog_of(settings).is_server and any(each.role == ANALYST for each in people):
        with best_effort(settings, "the verdict"):
            share_verdict(settings)


def _print(header: list[str], rows: Sequence[Sequence[object]], style: str, if_none: str) -> None:
    if style == "json":
        click.echo(json.dumps([dict(zip(header, row, strict=True)) for row in rows], indent=2))
    elif rows:
        print_table([name.replace("_", " ") for name in header], rows)
    else:
        say(if_none)
