"""A colour for each method and role, from Okabe and Ito's and Paul Tol's colour-blind safe sets."""

INK = "#1f2328"
MUTED = "#59626d"
RULE = "#c4cad1"
GRID = "#eceef1"

_NAMED = {
    "exact": INK,
    "mle": "#cc79a7",
    "map": "#d55e00",
    "grid": "#56b4e9",
    "laplace": "#009e73",
    "advi": "#e69f00",
    "fullrank_advi": "#882255",
    "nuts": "#0072b2",
    "gibbs": "#332288",
    "importance": "#44aa99",
    "erm": "#999933",
    "reference": INK,
    "observed": INK,
    "simulated": "#6699cc",
    "prior": "#8a929c",
    "likelihood": "#ddaa33",
    "posterior": "#004488",
    "neutral": "#8a929c",
}
PALETTE = ("#4477aa", "#ee7733", "#228833", "#aa3377", "#33bbee", "#ccbb44", "#cc3311", "#777777")


def colour_of(name: str | int) -> str:
    if isinstance(name, str):
        return _NAMED.get(name, _NAMED["neutral"])
    return PALETTE[name % len(PALETTE)]
