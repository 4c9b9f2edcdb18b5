import os

import pytest
from harness.processes import aws_settings, moto_server


@pytest.fixture(scope="session")
def moto_url(tmp_path_factory):
    with moto_server(tmp_path_factory.mktemp("moto")) as url:
        yield url


@pytest.fixture(scope="module")
def moto(moto_url):
    """moto's address. While a module uses it, every AWS client and child process goes there.

    All tests share one server, so give buckets and queues names of their own.
    """
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in aws_settings(moto_url).items():
            patch.setenv(name, value)
        yield moto_url
