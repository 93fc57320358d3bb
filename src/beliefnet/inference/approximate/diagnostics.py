"""The settings and error measures of an approximate result."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from beliefnet.utils.formatting import format_count

_MIN_RELIABLE_EFFECTIVE_SAMPLES = 100
_MAX_CONVERGED_R_HAT = 1.05


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """How a result was computed. A field is None if the method does not provide it.

    Attributes:
        method: The name of the method that ran.
        exact: Whether the result is exact.
        seed: The random seed of a sampling method.
        memory: The bytes for which the method's tables were sized.
        samples: The number of samples drawn.
        iterations: The number of iterations run.
        effective_samples: The effective sample size; infinite if everything was summed exactly.
        r_hat: The maximum of Gelman and Rubin's R-hat over the targets' states.
        converged: Whether an iterative method reached its tolerance.
        log_evidence_error: The standard error of ln P(evidence).
        log_evidence_bounds: Guaranteed bounds on ln P(evidence). An infinite bound is vacuous.
    """

    method: str = "exact"
    exact: bool = False
    seed: int | None = None
    memory: int | None = None
    samples: int | None = None
    iterations: int | None = None
    effective_samples: float | None = None
    r_hat: float | None = None
    converged: bool | None = None
    log_evidence_error: float | None = None
    log_evidence_bounds: tuple[float, float] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that reproduce the result."""
        names = "method", "seed", "memory", "samples", "iterations"
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are not None, for JSON: a non-finite number becomes None."""
        return {
            name: _replace_non_finite(value)
            for name, value in asdict(self).items()
            if value is not None
        }

    def _format_lines(self) -> Iterator[str]:
        parts = [
            format_count(count, noun)
            for count, noun in ((self.samples, "sample"), (self.iterations, "iteration"))
            if count is not None
        ]
        if self.effective_samples == math.inf:
            parts = ["all variables summed exactly"]
        elif self.effective_samples is not None:
            parts.append(f"{self.effective_samples:,.0f} effective")
        parts += [] if self.r_hat is None else [f"R-hat {self.r_hat:.3f}"]
        parts += [] if self.converged is None else ["not " * (not self.converged) + "converged"]
        parts += [] if self.seed is None else [f"seed {self.seed}"]
        yield f"Approximate, by {self.method}: {', '.join(parts)}."
        if self.log_evidence_bounds is not None:
            lower, upper = (
                f"{bound:.6f}" if math.isfinite(bound) else f"{bound} (vacuous)"
                for bound in self.log_evidence_bounds
            )
            yield f"Guaranteed bounds on ln P(evidence): {lower} to {upper}."
        elif self.converged is not None:
            yield "This method does not know its error."
        min_size = _MIN_RELIABLE_EFFECTIVE_SAMPLES
        if self.effective_samples is not None and self.effective_samples < min_size:
            yield f"The standard errors are unreliable below {min_size} effective samples."
        if self.r_hat is not None and self.r_hat > _MAX_CONVERGED_R_HAT:
            yield f"The chains have not mixed (R-hat > {_MAX_CONVERGED_R_HAT}): increase samples."

    def __repr__(self) -> str:
        return "Exact." if self.exact else "\n".join(self._format_lines())


def _replace_non_finite(value: object) -> object:
    if isinstance(value, tuple):
        return list(map(_replace_non_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
