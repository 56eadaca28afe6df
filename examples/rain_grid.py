"""Rain on a grid: daily amounts from the state of the air, with few false alarms on dry days.

The weather and the island are generated. Real data in an xarray Dataset goes in the same way, with no reshaping.

    python examples/rain_grid.py
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from dask_rrelu import ReliableRegressor, make_report


def weather(n_days, n_cells):
    """Rain falls where damp air rises: under low pressure, and where the wind meets the mountains."""
    rng = np.random.default_rng(0)
    coords = {
        "time": xr.date_range("2001-01-01", periods=n_days),
        "lat": np.linspace(38, 44, n_cells),
        "lon": np.linspace(-32, -22, n_cells * 4 // 3),
    }

    def field(reach):
        """Noise that is smooth over a day or so, and over this share of the map."""
        noise = rng.normal(size=[len(values) for values in coords.values()])
        smooth = gaussian_filter(noise, (0.6, reach * n_cells, reach * n_cells), mode="wrap")
        return xr.DataArray(smooth / smooth.std(), coords)

    data = xr.Dataset(
        {"pressure": 1013 + 8 * field(0.2), "humidity": 70 + 10 * field(0.12), "wind": 4 + 5 * field(0.3)}
    )
    north, east = (data.lat - 41) / 3, (data.lon + 27) / 5
    height = 2000 * np.exp(-((east + 0.4 * north) ** 2) / 0.12 - north**2 / 0.6)  # a feature need not vary in time
    lift = (1013 - data.pressure) / 8 + data.wind * height.differentiate("lon") / 6000
    wetness = lift + (data.humidity - 70) / 10 + 0.45 * field(0.04) - 0.5
    land = north**2 + east**2 + 0.18 * np.sin(5 * np.arctan2(north, east)) < 0.8
    rain = (5 * wetness.clip(min=0) ** 1.4).where(land)  # the sea has no gauges, so its cells have no label
    return data.assign(height=height, rain=rain.assign_attrs(units="mm"))


def main(n_days=1500, n_cells=30):
    data = weather(n_days, n_cells).chunk(time=250)
    train, test = data.isel(time=slice(n_days * 2 // 3)), data.isel(time=slice(n_days * 2 // 3, None))

    # Every other variable is a feature, and so are lat and lon. The certificate counts days, since a day's cells agree.
    model = ReliableRegressor(fpr=0.05, zero_below=1, random_state=0).fit(train, train.rain)  # under 1 mm is dry
    print(model.summary())
    predicted = model.predict(test)  # lazy, on the same grid, in mm

    report = make_report(model, test, test.rain, by=test.time.dt.season)
    report.save("rain_grid.html", title="Rain on a generated island")
    print(report.evaluation.false_positive_rate, report.evaluation.verdict)
    draw(test.rain, predicted.where(test.rain.notnull()), report)
    return report.evaluation


def draw(true, predicted, report):
    """The day that is nearest to half wet, and the trade-off over all days."""
    day = abs((true >= 1).where(true.notnull()).mean(["lat", "lon"]) - 0.5).compute().idxmin()
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.6), width_ratios=[1, 1, 1.4], layout="constrained")
    colours = plt.get_cmap("YlGnBu").with_extremes(under="white", bad="#dde2e7")
    for ax, rain, title in zip(axes, [true, predicted], ["One day of generated rain", "Predicted"], strict=False):
        amounts = rain.sel(time=day).transpose("lat", "lon")
        mesh = ax.pcolormesh(rain.lon, rain.lat, amounts, cmap=colours, vmin=1, vmax=float(true.sel(time=day).max()))
        ax.set(title=title, xticks=[], yticks=[])
    figure.colorbar(mesh, ax=axes[:2], label="mm; white is dry", extend="min", pad=0.02)
    report.plot("trade_off", axes[2])
    figure.savefig("rain_grid.png", dpi=90)


if __name__ == "__main__":
    main()
