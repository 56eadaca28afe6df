"""The store of predictions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import zarr
from zarr.codecs import ZstdCodec

from dask_rrelu.core.errors import ClusterError
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.publishing import publish

if TYPE_CHECKING:
    import xarray as xr

KIND = "predictions"
CHECKED = ZstdCodec(checksum=True)  # with the default codec, a flipped bit reads as other values


def write_predictions(location: Location, predictions: "xr.DataArray", compute: Callable[[Any], Any]) -> Any:
    """`compute` runs the lazy write to its end, or else stops it before it raises. Returns what it returns."""
    data = predictions.to_dataset().drop_encoding()
    # Zarr needs equal chunks, and the coordinates must share them.
    data = data.chunk({dim: max(1, *sizes) for dim, sizes in predictions.chunksizes.items()})
    data[predictions.name].encoding["compressors"] = [CHECKED]
    results = []

    def write(url: str) -> dict[str, Any]:
        marked = data.assign_attrs(zarr.open_group(url, mode="r", use_consolidated=False).attrs.asdict())
        results.append(
            compute(
                marked.to_zarr(url, mode="a", zarr_format=3, consolidated=False, compute=False, write_empty_chunks=True)
            )
        )
        written = zarr.open_array(url, path=str(predictions.name), mode="r")
        if written.nchunks_initialized < written.nchunks:
            raise ClusterError(
                f"The workers wrote to a different disk than this process sees. Put {location} on shared storage."
            )
        return {}

    publish(location, KIND, write)
    return results[0]
