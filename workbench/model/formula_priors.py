"""The priors of a formula's columns and a family's scalars, and the variables that they make."""

from dataclasses import dataclass, field

from workbench.arrays import Array
from workbench.data.encoding import Encoding
from workbench.model.family import Family
from workbench.model.links import IDENTITY
from workbench.model.model import Argument
from workbench.model.rows import DESIGN
from workbench.model.terms import Predictor
from workbench.model.terms.group import Group
from workbench.model.terms.linear import Constant, Linear
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import JointPrior

COEFFICIENTS = "coefficients"


@dataclass(frozen=True)
class FormulaPriors:
    parameters: tuple[Parameter, ...]  # the coefficients, then the free auxiliary parameters
    known: dict[str, float] = field(default_factory=dict)
    direct: bool = False
    centre: Array | None = None
    joint_prior: JointPrior | None = None
    groups: tuple[Group, ...] = ()  # not among the `arguments`, which are those of a GLM
    formulas: dict[str, Linear] = field(default_factory=dict)  # nor are these, by their parameter
    hyperparameters: tuple[Variable, ...] = ()

    def arguments(
        self, family: Family, encoding: Encoding
    ) -> tuple[Predictor, dict[str, Argument]]:
        """The predictor of the mean, and the family's other arguments."""
        if family.multivariate:
            return self._mean_and_covariance(encoding)
        width = len(encoding.columns)
        own, others = self.parameters[:width], self.parameters[width:]
        dims = {"coefficient": tuple(parameter.name for parameter in own)}
        variable = Variable(COEFFICIENTS, own, "coefficient", dims, self.joint_prior, self.centre)
        term = (Constant if self.direct else Linear)(DESIGN, (variable,), encoding)
        given: dict[str, Argument] = dict(self.known)
        for parameter in others:
            name = "sigma" if parameter.name == "sigma2" else parameter.name
            given[name] = Variable.scalar(parameter, "auxiliary")
        link = IDENTITY if self.direct else family.link
        auxiliary = {aux.name: given[aux.name] for aux in family.auxiliary if aux.name in given}
        return Predictor(link.name, (term,)), auxiliary

    def _mean_and_covariance(self, encoding: Encoding) -> tuple[Predictor, dict[str, Argument]]:
        count, joint = len(encoding.responses), self.joint_prior
        one = {"response": encoding.responses}
        two = one | {"other_response": encoding.responses}
        mean = Variable("mu", self.parameters[:count], "coefficient", one, joint)
        cov = Variable("cov", self.parameters[count:], "auxiliary", two, joint, is_covariance=True)
        return Predictor(IDENTITY.name, (Constant(DESIGN, (mean,), encoding),)), {"cov": cov}
