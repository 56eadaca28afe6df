"""The store of predictions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import dask.array as da
import zarr
from zarr.codecs import ZstdCodec

from dask_rrelu.core.errors import ClusterError
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.publishing import publish

if TYPE_CHECKING:
    import xarray as xr

KIND = "predictions"
CHECKED = ZstdCodec(checksum=True)  # with the default codec, a flipped bit reads as other values


def write_predictions(location: Location, predictions: "xr.DataArray", compute: Callable[..., Any]) -> Any:
    """Returns how many are positive, and how many NaN. `compute` runs graphs to their end, or stops them and raises."""
    data = predictions.to_dataset().drop_encoding()
    # Zarr needs equal chunks, and the coordinates must share them.
    data = data.chunk({dim: max(1, *sizes) for dim, sizes in predictions.chunksizes.items()})
    data[predictions.name].encoding["compressors"] = [CHECKED]
    counts = []

    def write(url: str) -> dict[str, Any]:
        marked = data.assign_attrs(zarr.open_group(url, mode="r", use_consolidated=False).attrs.asdict())
        compute(
            marked.to_zarr(url, mode="a", zarr_format=3, consolidated=False, compute=False, write_empty_chunks=True)
        )
        written = zarr.open_array(url, path=str(predictions.name), mode="r")
        if written.nchunks_initialized < written.nchunks:
            raise ClusterError(
                f"The workers wrote to a different disk than this process sees. Put {location} on shared storage."
            )
        # Counted beside the write, the predictions would be fused into each graph, and computed three times.
        stored = da.from_zarr(written)
        counts.extend(compute(da.stack([stored > 0, da.isnan(stored)]).sum(tuple(range(1, stored.ndim + 1))))[0])
        return {}

    publish(location, KIND, write)
    return counts
