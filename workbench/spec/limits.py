"""The size limits, all well above real use. Input past one is refused before any heavy work."""

MOST_SPEC_BYTES = 1_000_000
MOST_SPEC_DEPTH = 20  # of lists and mappings in a spec
MOST_SPEC_VALUES = 200_000  # a YAML alias counts as all the values it stands for
MOST_SPEC_TEXT = 10_000_000  # characters, once aliases are expanded
MOST_PRIOR_CHARACTERS = 200_000  # of all the priors together
MOST_PRIORS = 5_000
MOST_QUESTIONS = 200
MOST_SEED = 2**63 - 1

MOST_CATEGORIES = 50  # of a response
MOST_GROUP_TERMS = 10
MOST_VARYING_COLUMNS = 10  # by one grouping factor
MOST_GROUP_EFFECTS = 200_000  # levels × varying columns, over all the factors
MOST_CROSSED_EFFECTS = 5_000  # of a factor that is crossed with a larger one

MOST_DRAWS = 1_000_000  # per chain, and likewise tuning steps
MOST_CHAINS = 64
MOST_DRAW_VALUES = 100_000_000  # chains × draws × parameters
MOST_TREE_DEPTH = 20
MOST_OPTIMISER_STEPS = 1_000_000
MOST_GRID_POINTS = 100_000  # per axis
MOST_FOLDS = 1_000
MOST_PENALTY_STRENGTHS = 1_000
