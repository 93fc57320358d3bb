"""The result of ``diagnose``: its five tables and their row types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from beliefnet.diagnosis.components import Component, multiply_priors
from beliefnet.utils.formatting import escape_control_characters, format_probability
from beliefnet.utils.tabular import Row, Tabular

if TYPE_CHECKING:
    import polars as pl


class Fault(NamedTuple):
    """The fault probability of one component.

    Attributes:
        component: The name of the health variable.
        probability: The posterior probability that it is in a fault mode.
        prior: The prior probability that it is in a fault mode.
        likeliest_fault: Its most probable fault mode, or None if ``probability`` is 0.
    """

    component: str
    probability: float
    prior: float
    likeliest_fault: str | None


class JointDiagnosis(NamedTuple):
    """An assignment of a mode to every component.

    Attributes:
        faults: The mode of each faulty component.
        probability: The posterior probability of the assignment.
        modes: The mode of each component, healthy or faulty.
    """

    faults: dict[str, str]
    probability: float
    modes: dict[str, str]


class FaultSet(NamedTuple):
    """A minimal cut set.

    Attributes:
        components: The names of the faulty components.
        prior: The product of their prior fault probabilities; for the empty set, the prior
            probability that no component is faulty.
    """

    components: tuple[str, ...]
    prior: float


class MinimalDiagnosis(NamedTuple):
    """A minimal set of components whose failure is consistent with the observations.

    Attributes:
        components: The names of the faulty components.
        prior: The prior probability that they are all faulty; for the empty set, that no component
            is faulty.
        posterior: The posterior probability that they are faulty and all others are healthy, or
            None if the system is too large for exact inference.
    """

    components: tuple[str, ...]
    prior: float
    posterior: float | None


class Conflict(NamedTuple):
    """A minimal set of components that cannot all be healthy.

    Attributes:
        components: The names of the components.
        prior_all_healthy: The prior probability that they are all healthy.
    """

    components: tuple[str, ...]
    prior_all_healthy: float


class Measurement(NamedTuple):
    """A candidate for the next measurement.

    Attributes:
        variable: The name of the variable.
        bits: Its mutual information with the components' modes.
        cost: The cost of measuring it.
        bits_per_cost: ``bits / cost``.
    """

    variable: str
    bits: float
    cost: float
    bits_per_cost: float


class EstimateTable(Tabular[Row]):
    """A table that is either exact or estimated from the leading diagnoses.

    Attributes:
        exact: Whether the table accounts for every diagnosis.
        left_out: An upper bound on the posterior probability of the diagnoses that it omits.
    """

    title: str
    exported_attributes: ClassVar[tuple[str, ...]] = ("exact", "left_out")

    def __init__(self, rows: Sequence[Row], left_out: float) -> None:
        super().__init__(rows)
        self.left_out = left_out
        self.exact = not left_out

    def format_summary(self) -> list[str]:
        qualifier = (
            ", estimated from the leading diagnoses"
            f" (the others have at most {format_probability(self.left_out)} of the probability)"
        )
        return [self.title + qualifier * (not self.exact) + (":" if self else ": none")]


class Faults(EstimateTable[Fault]):
    """A ``Fault`` row for each component, by decreasing probability."""

    title, row_type = "Fault probabilities", Fault


class Measurements(EstimateTable[Measurement]):
    """A ``Measurement`` row for each informative variable, by decreasing bits per cost."""

    title, row_type = "Next measurements", Measurement

    def format_cell(self, column: str, value: object) -> str:
        return f"{value:g}" if column == "cost" else super().format_cell(column, value)


class JointDiagnoses(EstimateTable[JointDiagnosis]):
    """A ``JointDiagnosis`` row for each leading diagnosis, by decreasing probability.

    Attributes:
        proved: Whether it is proved that no omitted diagnosis is more probable than a listed one.
    """

    row_type = JointDiagnosis
    exported_attributes = (*EstimateTable.exported_attributes, "proved")
    columns = ("faults", "probability")

    def __init__(self, rows: Sequence[JointDiagnosis], left_out: float, proved: bool) -> None:
        super().__init__(rows, left_out)
        self.proved = proved
        self.title = (
            "Most probable diagnoses" if proved else "Best diagnoses found, not proved optimal"
        )

    def format_cell(self, column: str, value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name}={mode}" for name, mode in value.items()) or "no fault"
        return super().format_cell(column, value)

    def to_frame(self) -> "pl.DataFrame":
        """Convert the diagnoses to a frame.

        Returns:
            A Polars frame with a column of modes for each component that is faulty in some row,
            and the column ``probability``.
        """
        import polars as pl

        data = {
            name: [row.modes[name] for row in self]
            for name in dict.fromkeys(name for row in self for name in row.faults)
        }
        return pl.DataFrame({**data, "probability": [row.probability for row in self]})


class ComponentSetTable(Tabular[Row]):
    """A table of minimal sets of components.

    Attributes:
        complete: Whether it is proved that no other set exists.
    """

    title: str
    exported_attributes: ClassVar[tuple[str, ...]] = ("complete",)

    def __init__(self, rows: Sequence[Row], complete: bool) -> None:
        super().__init__(rows)
        self.complete = complete

    def format_summary(self) -> list[str]:
        if not self:
            return [f"{self.title}: none{'' if self.complete else ' found within the time limit'}"]
        return [f"{self.title}{'' if self.complete else ' (there may be more)'}:"]

    def format_cell(self, column: str, value: object) -> str:
        return super().format_cell(column, value) or "no fault"


class MinimalDiagnoses(ComponentSetTable[MinimalDiagnosis]):
    """A ``MinimalDiagnosis`` row for each minimal diagnosis, by decreasing prior.

    The printed table omits the posteriors only if ``is_prior_sufficient``.
    """

    title, row_type = "Minimal diagnoses", MinimalDiagnosis

    def __init__(
        self, rows: Sequence[MinimalDiagnosis], complete: bool, is_prior_sufficient: bool
    ) -> None:
        super().__init__(rows, complete)
        self._is_prior_sufficient = is_prior_sufficient

    @property
    def printed_columns(self) -> tuple[str, ...]:
        """The fields of a row that are printed."""
        return self.columns[:-1] if self._is_prior_sufficient else self.columns

    def format_summary(self) -> list[str]:
        explanation = "(posterior: the probability that exactly these components are faulty)"
        return super().format_summary() + [explanation] * (not self._is_prior_sufficient)


class Conflicts(ComponentSetTable[Conflict]):
    """A ``Conflict`` row for each minimal conflict, by decreasing ``prior_all_healthy``."""

    title, row_type = "Minimal conflicts", Conflict


@dataclass(frozen=True, repr=False)
class Report:
    """The base of results that consist of ``notes`` and several tables."""

    notes: list[str]

    def text(self, top: int = 10) -> str:
        """Format the notes and the tables.

        Args:
            top: The maximum number of rows of each table.

        Returns:
            The report as plain text.
        """
        tables = (value for value in vars(self).values() if isinstance(value, Tabular))
        return "\n\n".join(
            [*map(escape_control_characters, self.notes), *(table.text(top) for table in tables)]
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to JSON-serialisable data.

        Returns:
            A dictionary with an entry for each attribute.
        """
        return {
            name: value.to_dict() if isinstance(value, Tabular) else value
            for name, value in vars(self).items()
        }

    def __repr__(self) -> str:
        return self.text()


@dataclass(frozen=True, repr=False)
class Diagnosis(Report):
    """The result of ``diagnose``. Each table is a sequence of named tuples.

    Attributes:
        notes: Remarks on the selection of the components.
        faults: The fault probability of each component.
        diagnoses: The most probable joint modes of all components.
        minimal_diagnoses: Minimal sets of components whose failure is consistent with the
            observations, while the others are healthy.
        conflicts: Minimal sets of components that cannot all be healthy.
        measurements: The measurable variables, ranked by information per cost.
    """

    faults: Faults
    diagnoses: JointDiagnoses
    minimal_diagnoses: MinimalDiagnoses
    conflicts: Conflicts
    measurements: Measurements

    def to_frame(self) -> "pl.DataFrame":
        """Convert ``faults`` to a frame. Each other table has a separate ``to_frame``.

        Returns:
            A Polars frame with a row for each component.
        """
        return self.faults.to_frame()


def rank_fault_sets(components: list[Component], index_sets: list[list[int]]) -> list[FaultSet]:
    """Create rows for sets of component indices, by decreasing product of fault priors."""
    rows = [
        FaultSet(
            tuple(components[index].name for index in indices),
            multiply_priors([components[index] for index in indices] or components, bool(indices)),
        )
        for indices in sorted(index_sets)
    ]
    return sorted(rows, key=lambda row: -row.prior)
