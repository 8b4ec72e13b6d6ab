"""A real S3 server, MinIO, on loopback."""

import fsspec

from replay_server import port
from tests.support import tools
from tests.support.processes import until


class S3:
    def __init__(self, start, folder):
        address = f"127.0.0.1:{port.pick_free()}"
        key, secret = "chorus", "not-a-secret"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }
        settings = {"ROOT_USER": key, "ROOT_PASSWORD": secret, "BROWSER": "off", "UPDATE": "off"}
        command = [tools.need("minio"), "server", "--address", address, folder / "objects"]
        self._start = lambda: start(
            *command,
            "--certs-dir",
            folder / "certs",
            env={f"MINIO_{name}": value for name, value in settings.items()},
        )
        self.start()
        self.files = fsspec.filesystem(
            "s3",
            key=key,
            secret=secret,
            endpoint_url=f"http://{address}",
            client_kwargs={"region_name": "us-east-1"},
            config_kwargs={"proxies": {}},
            use_listings_cache=False,
        )
        self.files.mkdir("bucket")

    def start(self):
        self.server = self._start()
        until(lambda: "API:" in self.server.output, lambda: self.server.output)
