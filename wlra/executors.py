"""The public name for a pool of workers or a Dask cluster."""

from wlra.runtime.executors import open_executor

__all__ = ["open_executor"]
