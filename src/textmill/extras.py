"""Libraries that only some pipelines need."""

from importlib.util import find_spec

from textmill.errors import UserError

MODULES = {
    "cluster": "prefect_dask",
    "gcs": "gcsfs",
    "https": "aiohttp",
    "mlflow": "mlflow",
    "postgres": "adbc_driver_postgresql",
    "s3": "s3fs",
    "search": "optuna",
    "wandb": "wandb",
}


def require_extra(extra: str) -> None:
    if not find_spec(MODULES[extra]):
        raise UserError(
            f"This needs textmill's extra `{extra}`. In its folder: pip install '.[{extra}]'"
        )
