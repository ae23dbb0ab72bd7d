from tests.registry.stores import bucket, folder, s3_endpoint, store  # noqa: F401
