"""The S3 permissions that match a member's rights in the catalog."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from lake.ducklake.catalogs import catalog_of
from lake.ducklake.marker import MARKER
from lake.errors import LakeError
from lake.records import side_files
from lake.settings import Settings
from lake.team.members import is_encrypted
from lake.team.roles import ANALYST, DEPLOYER, Member

NAME = "{name}"
LARGEST_BUCKET_POLICY = 20 * 1024  # bytes, on AWS
_READ = ("s3:GetObject",)
_WRITE = (*_READ, "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload")

Policy = dict[str, Any]


class _Statement(NamedTuple):
    actions: tuple[str, ...]
    places: tuple[str, ...]
    effect: str = "Allow"

    def as_json(self) -> Policy:
        resources = [f"arn:aws:s3:::{place}" for place in self.places]
        return {"Effect": self.effect, "Action": list(self.actions), "Resource": resources}


def user_policy(settings: Settings, member: Member) -> Policy:
    """To attach to the member's IAM user or role."""
    return _policy([statement.as_json() for statement in _statements(settings, member)])


def bucket_policy(settings: Settings, members: Sequence[Member], principal: str) -> Policy:
    """To attach to the bucket. `{name}` in `principal` stands for each member's name."""
    if "*" in principal or (len(members) > 1 and NAME not in principal):
        raise LakeError(
            f'"{principal}" would not tell members apart. Give the ARN of one user, with {NAME} '
            f"for the member's name: arn:aws:iam::123456789012:user/{NAME}"
        )
    principals = defaultdict(list)  # Members who have the same right share its statement.
    for member in members:
        for statement in _statements(settings, member):
            principals[statement].append(principal.replace(NAME, member.name))
    policy = _policy(
        [{"Principal": {"AWS": names}, **each.as_json()} for each, names in principals.items()]
    )
    if (size := len(as_text(policy).encode())) > LARGEST_BUCKET_POLICY:
        raise LakeError(
            f"The policy for {len(members)} members takes {size:,} bytes, and a bucket's policy "
            f"holds {LARGEST_BUCKET_POLICY:,}. Attach `lake team policy NAME` to each member's S3 "
            "user instead."
        )
    return policy


def as_text(policy: Policy) -> str:
    """One statement on each line. Indentation would count against the limit on a policy's size."""
    compact = json.dumps(policy, separators=(",", ":"))
    return compact.replace('"Statement":[{', '"Statement":[\n{').replace("]},{", "]},\n{")


def _statements(settings: Settings, member: Member) -> list[_Statement]:
    if not settings.prod.on_s3:
        raise LakeError(
            f"The lake's files are in the folder {settings.storage}, which has no policy. "
            "Set LAKE_STORAGE to s3://bucket/prefix, or protect the folder with file permissions."
        )
    prod = _place(settings.prod.data_path)
    bucket = (prod.parts[0],)
    if member.role == ANALYST:
        if not (catalog_of(settings).is_server and is_encrypted(settings)):
            return [_Statement(("s3:*",), (f"{prod}/*",), "Deny")]  # They read only the mirror.
        # Only encrypted files, and the verdict of `lake status`. They may not list the bucket,
        # since a file's path holds its table's name and its partition's values.
        readable = (
            "*.parquet",
            "*.puffin",
            f"{side_files.FOLDER}/{side_files.SHARED_VERDICT}.json",
        )
        return [_Statement(_READ, tuple(f"{prod}/{name}" for name in readable))]
    # Without ListBucket, S3 also answers 403 for a file that is merely absent.
    statements = [_Statement(("s3:ListBucket",), bucket), _Statement(_READ, (f"{prod}/*",))]
    if member.writes:
        own = _place(settings.lake_named(member.writes).data_path)
        # A new lake checks that it is not inside another.
        markers = tuple(str(folder / MARKER) for folder in own.parents[:-1])
        statements += [_Statement(_READ, markers), _Statement(_WRITE, (f"{own}/*",))]
    if member.role == DEPLOYER:  # A purge looks for old versions and unfinished uploads.
        actions = ("s3:ListBucketVersions", "s3:ListBucketMultipartUploads")
        statements.append(_Statement(actions, bucket))
    return statements


def _place(data_path: str) -> PurePosixPath:
    return PurePosixPath(data_path.removeprefix("s3://"))


def _policy(statements: list[Policy]) -> Policy:
    return {"Version": "2012-10-17", "Statement": statements}
