from tests.inputs.conftest import postgres, postgres_port  # noqa: F401
from tests.registry.stores import bucket, folder, s3_endpoint, store  # noqa: F401
