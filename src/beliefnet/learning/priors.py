"""Dirichlet priors: BDeu, and BDe from a network (Heckerman, Geiger and Chickering 1995)."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from beliefnet.engine import Limits, compute_joint, pack_factors
from beliefnet.errors import InputError
from beliefnet.model.lowering import Lowering
from beliefnet.model.parameter_vector import ParameterVector
from beliefnet.network import Network
from beliefnet.utils.typing import FloatArray


class DirichletPrior(NamedTuple):
    """A prior in the layout of a ``ParameterVector``. A row without data keeps its ``means``."""

    pseudocounts: FloatArray
    means: FloatArray

    @classmethod
    def from_sample_size(
        cls, parameters: ParameterVector, fitted_indices: Sequence[int], sample_size: float
    ) -> Self:
        """Create a BDeu prior: ``sample_size`` divided evenly over each fitted CPT's free cells."""
        row_variables = parameters.row_variables
        is_fitted = np.isin(row_variables, fitted_indices) & parameters.free_row_mask
        row_counts = np.bincount(row_variables, is_fitted)[row_variables].clip(1)
        means = np.where(
            parameters.broadcast_rows(is_fitted), parameters.uniform_values, parameters.values
        )
        return cls(parameters.broadcast_rows(sample_size * is_fitted / row_counts) * means, means)

    @classmethod
    def from_network(
        cls,
        net: Network,
        parameters: ParameterVector,
        fitted_indices: Sequence[int],
        sample_size: float,
        use_experience: bool,
        limits: Limits,
    ) -> Self:
        """Create a BDe prior: the expected counts of ``sample_size`` samples from ``net``.

        With ``use_experience``, a CPT that has experience counts uses those instead.
        """
        row_totals = np.zeros(len(parameters.row_widths))
        for index in fitted_indices:
            cpt_totals = row_totals[parameters.get_row_slice(index)]
            experience = net.details(net.variables[index]).experience
            if use_experience and len(experience) not in (0, len(cpt_totals)):
                raise InputError(
                    f"update requires {len(cpt_totals):,} experience counts for"
                    f" {net.variables[index]}, one for each CPT row, got {len(experience):,}."
                    " If the CPT was expanded to a table on saving, save it as .json, or else"
                    " specify a sample size with expert and prior."
                )
            cpt_totals[:] = (
                experience
                if use_experience and experience
                else sample_size * _compute_row_probabilities(net, index, limits)
            )
        cell_counts = parameters.broadcast_rows(row_totals) * parameters.values
        pseudocounts = np.bincount(parameters.source_cells, cell_counts, len(cell_counts))
        return cls(pseudocounts * parameters.free_cell_mask, parameters.values)

    def compute_posterior_mean(self, parameters: ParameterVector, counts: FloatArray) -> FloatArray:
        has_data = parameters.broadcast_rows(parameters.sum_rows(counts)) > 0
        posterior_counts = np.where(has_data, counts + self.pseudocounts, 0)
        return parameters.normalize_counts(posterior_counts, self.means)

    def compute_log_density(self, values: FloatArray) -> float:
        """Compute the unnormalised prior term that EM's objective adds to the log-likelihood."""
        # A BLAS dot product would start threads, which then spin during the E-step.
        return float(np.einsum("i,i", self.pseudocounts, np.log(values + (values == 0))))


def _compute_row_probabilities(net: Network, variable_index: int, limits: Limits) -> FloatArray:
    """Compute the probability that a sample from ``net`` uses each parameter row of a variable."""
    cpt, factors = net.cpts[variable_index], net.inference_context.lowered_network.factors
    lowering = Lowering(factors.sizes.tolist())
    child_copy = lowering.auxiliary(len(cpt.states), determined=False)
    scopes = cpt.expose(lowering, net.graph.parent_indices[variable_index], child_copy)
    factors = pack_factors(
        lowering.cardinalities, lowering.scopes, lowering.tables, lowering.owners, after=factors
    )
    state_weights = np.ones(factors.state_start[-1])
    tables = [
        compute_joint(factors, state_weights, np.array(parents), limits)[0]
        if parents
        else np.ones(1)
        for *parents, _ in scopes
    ]
    return np.concatenate(tables, axis=None)
