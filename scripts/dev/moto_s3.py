"""moto's S3 server, checking every signature and policy: moto_s3.py PORT [CERTIFICATE KEY]."""

import json
import logging
import sys
import threading

from moto import settings
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


def serve(port: int, tls: list[str]) -> None:
    """Prints the administrator's key and secret once it is listening."""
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
