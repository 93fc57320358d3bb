from itertools import product

import pytest

import beliefnet as bn
from beliefnet import Independence


def to_sets(statement):
    return frozenset(statement.x), frozenset(statement.y), frozenset(statement.given)


def is_valid_step(rule, result, first, second=None):
    """Check one step against the textbook form of the axiom ``rule``."""
    (x, y, z), (x1, y1, z1) = result, first
    if second is None:
        return {
            "symmetry": (x, y, z) == (y1, x1, z1),
            "decomposition": x == x1 and y < y1 and z == z1,
            "weak union": x == x1 and y < y1 and z == z1 | (y1 - y),
        }[rule]
    x2, y2, z2 = second
    first_given = {"contraction": z, "intersection": z | y2}[rule]
    return x == x1 == x2 and y == y1 | y2 and z1 == first_given and z2 == z | y1


def assert_valid_proof(proof, premises, positive=False):
    lines = {}
    for line_number, (statement, rule, sources) in enumerate(proof.steps, 1):
        if rule == "premise":
            assert statement in premises
        else:
            assert positive or rule != "intersection"
            assert is_valid_step(rule, to_sets(statement), *(lines[source] for source in sources))
        lines[line_number] = to_sets(statement)
    assert proof.steps[-1].statement == proof.goal
    used_lines = {source for step in proof.steps for source in step.sources}
    assert used_lines == set(range(1, len(lines))), "the proof has an unused line"


def compute_naive_closure(premises, positive):
    closure, previous_size = set(map(to_sets, premises)), 0
    while len(closure) > previous_size:
        previous_size = len(closure)
        for x, y, z in list(closure):
            closure.add((y, x, z))
            for name in y if len(y) > 1 else ():
                closure |= {(x, y - {name}, z), (x, y - {name}, z | {name})}
        for (x1, y1, z1), (x2, y2, z2) in product(list(closure), repeat=2):
            if x1 == x2 and z2 == z1 | y1:
                closure.add((x1, y1 | y2, z1))
            if positive and x1 == x2 and y2 <= z1 and z2 == (z1 - y2) | y1:
                closure.add((x1, y1 | y2, z1 - y2))
    return closure


@pytest.mark.parametrize("positive", [False, True])
def test_derivability_matches_the_naive_closure(generator, positive):
    all_statements = [
        Independence(
            *(
                [name for name, role in zip("ABCDE", roles, strict=True) if role == side]
                for side in "xyz"
            )
        )
        for roles in product("xyz-", repeat=5)
        if "x" in roles and "y" in roles
    ]
    binary_proof_count = 0
    for _ in range(15):
        premises = generator.sample(all_statements, generator.randint(3, 7))
        closure = compute_naive_closure(premises, positive)
        for goal in generator.sample(all_statements, 25):
            proof = bn.prove(goal, premises, positive=positive)
            assert bool(proof) == (to_sets(goal) in closure)
            if proof:
                assert_valid_proof(proof, premises, positive)
                binary_proof_count += any(len(step.sources) == 2 for step in proof.steps)
    assert binary_proof_count > 20


def test_local_markov_statements_imply_exactly_the_d_separations(generator):
    for graph in (generator.generate_graph(10) for _ in range(15)):
        premises = graph.local_markov()
        for query in (generator.generate_query(graph) for _ in range(6)):
            proof = bn.prove(Independence(*query), premises)
            assert bool(proof) == graph.d_separated(*query)
            if proof:
                assert_valid_proof(proof, premises)
                assert len(proof.steps) <= 40


def test_proof_over_more_than_64_variables():
    premises = [
        Independence("A", [f"V{index}" for index in range(70)]),
        Independence("A _|_ B | V69"),
    ]
    assert_valid_proof(bn.prove("B _|_ A", premises), premises)


def test_three_outcomes_are_distinguished():
    premises = ["A _|_ B | C", "A _|_ C | B"]
    assert bn.prove("A _|_ B, C", premises).outcome == "not derivable"
    derived = bn.prove("A _|_ B, C", premises, positive=True)
    assert [step.rule for step in derived.steps] == ["premise", "premise", "intersection"]
    undecided = bn.prove("A _|_ B, C", premises, positive=True, limit=1)
    assert undecided.outcome == "search limit reached"
    with pytest.raises(bn.TooLargeError, match="neither true nor false"):
        bool(undecided)
    assert "No premise mentions Q" in str(bn.prove("A _|_ Q", premises))


def test_statements_round_trip_through_text():
    statement = Independence(["my, name", 'a "b"'], {"x_|_y", 1}, "élevé")
    assert Independence(str(statement)) == statement
    assert Independence("B,A⊥'C c'|D") == Independence(["A", "B"], "C c", given="D")
    assert Independence("A_1_|_B_2") == Independence("A_1", "B_2")


@pytest.mark.parametrize("text", ["A", "A | B", "A B _|_ C", "A _|_", "A _|_ B | A", "", 3])
def test_invalid_statements_are_rejected(text):
    with pytest.raises(bn.InputError):
        bn.prove(text, [])
