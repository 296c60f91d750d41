"""Should the rows be grouped?"""

from workbench.analyses.clustering import Cluster
from workbench.exhibits import Study
from workbench.spec.expressions import quote_name
from workbench.verify.analysis import Analysis


def describe(analysis: Analysis, found: tuple[Cluster, ...]) -> Study:
    return Study(
        warnings=tuple(
            f"Rows with the same {cluster.column!r} have like residuals (correlation about "
            f"{cluster.correlation:.2f}). If that column names groups, the rows are not "
            "independent and the intervals may be too narrow: add "
            f"(1 | {quote_name(cluster.column)}) to the formula."
            for cluster in found
        )
    )
