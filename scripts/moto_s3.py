"""moto's S3 server, checking every signature and policy: moto_s3.py PORT [CERTIFICATE KEY]."""

import json
import logging
import sys
import threading
from typing import Any

import xmltodict
from moto import settings
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.s3.exceptions import BucketAccessDeniedError
from moto.s3.responses import S3Response
from werkzeug.serving import make_server

_bucket_post = S3Response._bucket_response_post


def _post_checking_each_key(self: Any, request: Any, bucket_name: str) -> Any:
    """S3 authorises a batch of deletes key by key, where moto asks about the bucket."""
    if "delete" not in self.querystring:
        return _bucket_post(self, request, bucket_name)
    self.data["Action"] = "DeleteObject"
    try:
        for item in xmltodict.parse(self.body, force_list=["Object"])["Delete"]["Object"]:
            self._authenticate_and_authorize_s3_action(bucket_name, item["Key"])
    except BucketAccessDeniedError:
        return self._bucket_response_delete_keys(bucket_name, authenticated=False)
    return self._bucket_response_delete_keys(bucket_name)


def serve(port: int, tls: list[str]) -> None:
    """Prints the administrator's key and secret once it is listening."""
    S3Response._bucket_response_post = _post_checking_each_key  # type: ignore[method-assign]
    settings.INITIAL_NO_AUTH_ACTION_COUNT = 0
    iam = iam_backends[DEFAULT_ACCOUNT_ID]["aws"]
    iam.create_user("us-east-1", "admin")
    everything = {"Effect": "Allow", "Action": "*", "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [everything]})
    iam.put_user_policy("admin", "everything", policy)
    key = iam.create_access_key("admin")

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app = DomainDispatcherApplication(create_backend_app)
    certificate = (tls[0], tls[1]) if tls else None
    server = make_server("127.0.0.1", port, app, threaded=True, ssl_context=certificate)
    print(key.access_key_id, key.secret_access_key, flush=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()  # It ends with the process that started it, even one that crashes.


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2:])
