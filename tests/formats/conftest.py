import numpy as np
import pytest
from helpers import create_random_network

import beliefnet as bn

EDGE_CASE_LABELS = [
    *("(0, 5]", "None", "NA", "élevé", "eleve", "1", "0", "-1", "1.50", "1e5", "<5", ">=7.5"),
    *("12+", "very low", "very_low", " padded ", 'say "hi"', "it's", "back\\slash", "a\\n"),
    *("two\nlines", "tab\t", "\r", "\x01", "a;b", "{x}", "a|b", "50%", "// c", "/* c", "# c"),
    *("--", "]]>", "&lt;", "table", "default", "node", "data", "type", "unknown", "x", "X"),
    *("日本語", "?", "w" * 40, "a,b", "-->", "\u2028", "max", "nan"),
    '// beliefnet: {"name": "x"}',
]


@pytest.fixture
def create_edge_case_network():
    """Return a factory of seeded networks whose labels, texts and numbers are hard to serialise."""

    def create_network(seed):
        rng = np.random.default_rng(seed)

        def sample_labels(label_count):
            return [
                EDGE_CASE_LABELS[index]
                for index in rng.permutation(len(EDGE_CASE_LABELS))[:label_count]
            ]

        base = create_random_network(rng)
        names = dict(zip(base.variables, sample_labels(len(base)), strict=True))
        nodes = [bn.Table("tiny", ["a", "b"], [5e-324, 1])]
        details = {}
        for cpt in base.cpts:
            name, state_count = names[cpt.name], len(cpt.states)
            rows = cpt.to_table() ** 9
            rows = rows / rows.sum(axis=-1, keepdims=True)
            nodes.append(
                bn.Table(
                    name,
                    sample_labels(state_count),
                    rows,
                    [names[parent] for parent in cpt.parents],
                )
            )
            fields = {
                "title": rng.choice([name, " ".join(sample_labels(2))]).item(),
                "comment": "\n".join(sample_labels(3)),
                "position": rng.normal(0, 300, 2).round(rng.integers(2)) * rng.integers(2),
                "state_titles": sample_labels(state_count),
                "bounds": [rng.choice([-np.inf, -1e-7]), *np.arange(state_count - 1) / 3, np.inf],
                "experience": rng.random(rows.size // state_count) * 100,
                "encoding": {"type": "text", "missing": sample_labels(2), "scale": {"x": 0.1}},
                "role": rng.choice(["target", "observation"]).item(),
                "fault_states": nodes[-1].states[::-1][: rng.integers(3)],
            }
            details[name] = bn.Details(**{key: fields[key] for key in fields if rng.random() < 0.5})
        provenance = {"arcs": [[*sample_labels(2), rng.random()]], "seed": None} if seed % 2 else {}
        return bn.Network(nodes, *sample_labels(2), details, provenance=provenance)

    return create_network


@pytest.fixture
def small_network():
    """Return a network whose labels are valid identifiers in every format."""
    nodes = [
        bn.Table("Rain", ["yes", "no"], [0.2, 0.8]),
        bn.Table("Wind", ["calm", "breeze", "gale"], [0.5, 0.375, 0.125]),
        bn.Table("Late", ["yes", "no"], [[p, 1 - p] for p in np.arange(6) / 8], ["Rain", "Wind"]),
    ]
    details = {
        "Rain": bn.Details("Is it raining?", "At noon", (10, -20)),
        "Wind": bn.Details(state_titles=("Calm", "A breeze", "A gale"), bounds=(0, 5, 17.5, 40)),
    }
    return bn.Network(nodes, "Commute", "Made up", details)


@pytest.fixture(params=["bif", "xmlbif", "net", "xdsl", "dne", "dsc", "uai", "json"])
def network_path(request, tmp_path):
    """Return a path for each format that is both readable and writable."""
    return tmp_path / f"network.{request.param}"


@pytest.fixture
def load_text(tmp_path):
    def write_and_load(extension, text):
        (tmp_path / f"network.{extension}").write_text(text, encoding="utf-8")
        return bn.load(tmp_path / f"network.{extension}")

    return write_and_load
