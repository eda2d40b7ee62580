"""The S3 permissions that match a member's rights in the catalog."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from lake.ducklake.identity import MARKER
from lake.errors import LakeError
from lake.settings import Settings
from lake.team.roles import Member

NAME = "{name}"
_WRITE = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]

Policy = dict[str, Any]


def user_policy(settings: Settings, member: Member) -> Policy:
    """To attach to the member's IAM user or role."""
    return _policy(_statements(settings, member))


def bucket_policy(settings: Settings, members: Sequence[Member], principal: str) -> Policy:
    """To attach to the bucket. `{name}` in `principal` stands for each member's name."""
    if "*" in principal or (len(members) > 1 and NAME not in principal):
        raise LakeError(
            f'"{principal}" would not tell members apart. Give the ARN of one user, with {NAME} '
            f"for the member's name: arn:aws:iam::123456789012:user/{NAME}"
        )
    return _policy(
        [
            {"Principal": {"AWS": [principal.replace(NAME, member.name)]}, **statement}
            for member in members
            for statement in _statements(settings, member)
        ]
    )


def _statements(settings: Settings, member: Member) -> list[Policy]:
    if not settings.prod.on_s3:
        raise LakeError(
            f"The lake's files are in the folder {settings.storage}, which has no policy. "
            "Set LAKE_STORAGE to s3://bucket/prefix, or protect the folder with file permissions."
        )
    prod = _place(settings.prod.data_path)
    # Without ListBucket, S3 also answers 403 for a file that is merely absent.
    allowed = [(["s3:ListBucket"], [prod.parts[0]])]
    readable = [prod / "*"]
    if member.writes:
        own = _place(settings.lake_named(member.writes).data_path)
        allowed.append((_WRITE, [str(own / "*")]))
        # A new lake checks that it is not inside another.
        readable += [folder / MARKER for folder in own.parents[:-1]]
    allowed.append((["s3:GetObject"], [str(place) for place in readable]))
    return [
        {"Effect": "Allow", "Action": actions, "Resource": [f"arn:aws:s3:::{p}" for p in places]}
        for actions, places in allowed
    ]


def _place(data_path: str) -> PurePosixPath:
    return PurePosixPath(data_path.removeprefix("s3://"))


def _policy(statements: list[Policy]) -> Policy:
    return {"Version": "2012-10-17", "Statement": statements}
