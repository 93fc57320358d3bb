import pandas as pd
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.synthesis import Aggregate, Template, unroll

BOOLEAN = ["true", "false"]
ALLELE_FREQUENCY = 0.01


def create_allele_cpts(name, parent):
    transmission_rows = {
        (a, b): [(a + b) / 2, 1 - (a + b) / 2] for a in (True, False) for b in (True, False)
    }
    inherited = bn.Table(
        name, BOOLEAN, transmission_rows, [f"{parent}.Maternal", f"{parent}.Paternal"]
    )
    return [inherited, bn.Table(name, BOOLEAN, [ALLELE_FREQUENCY, 1 - ALLELE_FREQUENCY])]


GENES = [
    *create_allele_cpts("Maternal", "mother"),
    *create_allele_cpts("Paternal", "father"),
    bn.Deterministic("Affected", "Maternal and Paternal"),
    bn.Gate("Carrier", "xor", ["Maternal", "Paternal"]),
]
LINKS = {"mother": "person", "father": "person"}
FAMILY = {
    "id": [1, 2, 3, 4, 5],
    "mother": [None, None, 1, 1, 4],
    "father": [None, None, 2, 2, None],
    "affected": [False, False, True, False, None],
}


@pytest.mark.parametrize("table_type", ["pandas", "polars", "rows", "file"])
def test_unaffected_sibling_of_an_affected_child_has_carrier_probability_two_thirds(
    table_type, tmp_path
):
    frame = pl.DataFrame(FAMILY)
    frame.write_csv(tmp_path / "family.csv")
    tables = {"pandas": pd.DataFrame(FAMILY), "polars": frame, "rows": frame.to_dicts()}
    rows = tables.get(table_type, tmp_path / "family.csv")
    net, evidence = unroll(Template("person", rows, GENES, key="id", links=LINKS))
    assert len(evidence) == 4
    assert net.probability("Carrier[4]", evidence) == pytest.approx(2 / 3)
    assert net.probability("Affected[5]", evidence) == pytest.approx(ALLELE_FREQUENCY / 3)


@pytest.mark.parametrize(
    ("options", "state", "expected"),
    [
        ({"operation": "or"}, "true", [0, 0.2, 0.488]),
        ({"operation": "and"}, "true", [1, 0.2, 0.008]),
        ({"operation": "and", "state": "false"}, "true", [1, 0.8, 0.512]),
        ({"operation": "at_least", "k": 2}, "true", [0, 0, 0.104]),
        ({"operation": "count", "k": 2}, "1", [0, 0.2, 0.384]),
        ({"operation": "noisy_or", "strength": 0.5}, "true", [0, 0.1, 0.271]),
    ],
)
def test_aggregates_over_zero_one_and_three_rows(options, state, expected):
    residents = [{"home": home} for home in "bccc"]
    people = Template(
        "person", residents, [bn.Table("Ill", BOOLEAN, [0.2, 0.8])], links={"home": "house"}
    )
    gate = Aggregate("Hit", attribute="Ill", link="home", **options)
    net, _ = unroll(Template("house", [{"id": key} for key in "abc"], [gate], key="id"), people)
    assert [net.probability({f"Hit[{key}]": state}) for key in "abc"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("overrides", "attributes", "message"),
    [
        ({"mother": [None, None, 1, 1, 9]}, GENES, "mother of 5 is '9', which is not a key"),
        ({"id": [1, 2, 3, 4, 4]}, GENES, "Row 5 of person"),
        ({"mother": [5, None, 1, 1, 4]}, GENES, "cycle"),
        ({"affected": ["maybe"] * 5}, GENES, r"Affected\[1\] has no state 'maybe'"),
        ({}, GENES[:1] + GENES[2:], "1 has no mother"),
        ({}, [bn.Gate("X", "or", ["aunt.X"])], "attribute X .* no link"),
    ],
)
@pytest.mark.filterwarnings("ignore::beliefnet.CasesWarning")
def test_invalid_tables_are_rejected(overrides, attributes, message):
    with pytest.raises(bn.InputError, match=message):
        unroll(Template("person", pl.DataFrame(FAMILY | overrides), attributes, "id", LINKS))


def test_column_that_matches_no_attribute_warns():
    affected = bn.Table("Affected", ["true", "false"], [0.1, 0.9])
    with pytest.warns(bn.CasesWarning, match=r"Afected\. Did you mean Affected"):
        Template("person", [{"id": 1, "Afected": "true"}], [affected], key="id")


def test_link_written_as_a_float_resolves_to_its_row():
    rows = [{"id": "1", "mother": ""}, {"id": "2", "mother": "1.0"}]
    genes = [bn.Table("G", ["ab"], [[1]], "mother.G"), bn.Table("G", ["ab"], [1])]
    net, _ = unroll(Template("person", rows, genes, key="id", links={"mother": "person"}))
    assert net.parents("G[2]") == ("G[1]",)
