"""ArviZ's trace, rank and energy plots, drawn on our own axes so that pyplot never holds them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.report.plots.canvas import Canvas, LegendEntry, Plot
from workbench.report.plots.colours import INK, colour_of
from workbench.store.record import Run

_MOST_PARAMETERS = 4
_MOST_DRAWS = 2_000  # in each chain
_FEWEST_RANKS = 20  # in each chain
_MOST_CHAINS_IN_LEGEND = 8


def sampler_plots(run: Run, fit: Fit) -> list[Plot]:
    """Empty unless the fit is from a Hamiltonian sampler."""
    draws = fit.estimate
    if not isinstance(draws, Draws) or "energy" not in draws.sampler_statistics:
        return []
    import arviz_plots

    names = list(run.model.reported_names[: run.model.common_count])
    shown, which = _slowest(names, fit), ""
    tree = _datatree(run.model, draws, shown)
    if len(shown) < len(names):
        which = (
            f" Shown: the {len(shown)} of {len(names):,} parameters with the smallest "
            "effective sample size."
        )
    whole, thinned = tree, ""
    if (step := -(-draws.theta.shape[1] // _MOST_DRAWS)) > 1:
        tree, thinned = _every(step, tree), f" One draw in {step} is drawn."
    trace = _by_parameter(arviz_plots.plot_trace, tree, shown, "draw", "", _TRACE)
    return [
        Plot(
            f"{fit.method}_trace",
            "Trace of each chain",
            "The chains should overlap in one level, fuzzy band, with no drift and no flat "
            f"stretches. {_finding(fit, 'r_hat')} "
            f"Black ticks along the bottom, if any, mark divergences.{which}{thinned}",
            "The draws of each chain in order, one panel for each parameter.",
            trace,
        ),
        *_rank_plot(fit, whole, shown, which),
        Plot(
            f"{fit.method}_energy",
            "Energy",
            "The two curves should be about equally wide. If the changes between draws are much "
            "narrower than the energy itself, the sampler is slow to reach the tails. "
            + _finding(fit, "bfmi"),
            "The distribution of the sampler's energy, and of its changes between draws.",
            _energy(tree),
        ),
    ]


def _datatree(model: Model, draws: Draws, names: list[str]) -> Any:
    """Its variables are numbered, as ArviZ does not take every name that a column may have."""
    import xarray as xr

    reported = model.reported(draws.theta)
    columns = (reported[..., model.reported_names.index(name)] for name in names)
    posterior = {f"x{j}": values for j, values in enumerate(columns)}
    coords = dict(zip(("chain", "draw"), map(np.arange, draws.theta.shape[:2]), strict=True))
    groups = {
        name: xr.Dataset({key: (tuple(coords), values) for key, values in group.items()}, coords)
        for name, group in (("posterior", posterior), ("sample_stats", draws.sampler_statistics))
    }
    return xr.DataTree.from_dict(groups)


def _every(step: int, tree: Any) -> Any:
    return tree.isel(draw=slice(None, None, step), missing_dims="ignore")


def _finding(fit: Fit, name: str) -> str:
    return next((check.message for check in fit.checks if check.name == name), "")


def _rank_plot(fit: Fit, tree: Any, shown: list[str], which: str) -> list[Plot]:
    """Empty if there is no second chain to compare with."""
    from arviz_plots import plot_rank

    chains, draws = (tree["posterior"].sizes[name] for name in ("chain", "draw"))
    if chains < 2:
        return []
    # ArviZ's test takes the draws to be independent, and would flag sound chains that are not.
    effective = max(min(_effective_size(fit, name) for name in shown), chains * _FEWEST_RANKS)
    step = math.ceil(chains * draws / min(effective, chains * _MOST_DRAWS))
    thinned = f" One draw in {step} is used, so that the draws are nearly independent." * (step > 1)
    canvas = _by_parameter(plot_rank, _every(step, tree), shown, "fractional rank", "Δ ECDF", _RANK)
    caption = (
        "When the chains agree, the lines wander about zero. One that arches far from the rest "
        "explored somewhere else. A p-value below α, from ArviZ's test, suggests that the chains "
        f"differ, and black marks then show where. {_finding(fit, 'r_hat')}{which}{thinned}"
    )
    alt = "How far each chain's ranks are from uniform, one panel for each parameter."
    return [
        Plot(f"{fit.method}_rank", "Ranks of each chain among all the draws", caption, alt, canvas)
    ]


def _effective_size(fit: Fit, name: str) -> float:
    return float(np.nan_to_num(fit.parameters.get(name, {}).get("ess_bulk") or 0))


_TRACE: dict[str, Any] = {
    "visuals": {
        "trace": {"width": 0.5, "alpha": 0.7},
        "divergence": {"color": INK},
        "title": False,
        "xlabel": False,
        "ticklabels": False,
    }
}
_RANK: dict[str, Any] = {
    "method": "mtc_c",  # the envelope method takes seconds to simulate its band
    "envelope_prob": 0.99,
    "visuals": {
        "ecdf_lines": {"width": 1.1},
        "title": False,
        "xlabel": False,
        "remove_axis": False,
    },
}


def _slowest(names: list[str], fit: Fit) -> list[str]:
    order = np.argsort([_effective_size(fit, name) for name in names], kind="stable")
    return [names[j] for j in sorted(order[:_MOST_PARAMETERS])]


def _by_parameter(
    plot: Callable[..., Any],
    tree: Any,
    names: list[str],
    x_label: str,
    y_label: str,
    options: dict[str, Any],
) -> Canvas:
    import xarray as xr
    from arviz_plots import PlotCollection

    data = tree["posterior"].to_dataset()
    colours = [colour_of(chain) for chain in range(data.sizes["chain"])]
    legend = [LegendEntry(f"chain {n}", colour, "line") for n, colour in enumerate(colours, 1)]
    canvas = Canvas(len(names), legend[:_MOST_CHAINS_IN_LEGEND], height=200)
    cells = {name: _boxed(axes) for name, axes in zip(data, canvas.axes, strict=True)}
    layout = {"/": xr.Dataset({"figure": _boxed(canvas.figure)}), "plot": xr.Dataset(cells)}
    collection = PlotCollection(
        data,
        xr.DataTree.from_dict(layout),
        backend="matplotlib",
        aes={"color": ["chain"], "overlay": ["chain"]},
        color=colours,
    )
    plot(tree, var_names=list(data), plot_collection=collection, **options)
    for index, name in enumerate(names):
        canvas.axes[index].margins(x=0)
        canvas.finish(index, title=name, x_label=x_label, y_label=y_label)
    return canvas


def _energy(tree: Any) -> Canvas:
    import xarray as xr
    from arviz_plots import PlotCollection, plot_energy

    colours = [colour_of("neutral"), colour_of("nuts")]
    labels = ("energy, less its mean", "change between draws")
    legend = [LegendEntry(*entry, "area") for entry in zip(labels, colours, strict=True)]
    canvas = Canvas(1, legend, height=230)
    column = {"column": ["energy"]}
    data = xr.Dataset(
        {"Energy": (("column", "energy"), np.zeros((1, 2)))},
        {**column, "energy": ["marginal", "transition"]},
    )
    cells = {"figure": _boxed(canvas.figure), "plot": ("column", _boxed(canvas.axes[0])[None])}
    collection = PlotCollection(
        data,
        xr.DataTree(xr.Dataset(cells, column)),
        backend="matplotlib",
        aes={"color": ["energy"]},
        color=colours,
    )
    visuals: Any = {"legend": False, "title": False, "remove_axis": False, "face": {"alpha": 0.2}}
    plot_energy(
        tree, show_bfmi=False, plot_collection=collection, backend="matplotlib", visuals=visuals
    )
    canvas.axes[0].set_ylim(bottom=0)
    canvas.finish(0, x_label="energy", y_label="density")
    return canvas


def _boxed(thing: object) -> Any:
    return np.array(thing, dtype=object)
