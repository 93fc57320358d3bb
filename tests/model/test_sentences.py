"""Parsing, formatting, evaluation and lowering of sentences."""

import pickle
from functools import reduce
from itertools import product
from operator import and_

import numpy as np
import pytest
from model.references import contract_factors, create_random_sentence

import beliefnet as bn
from beliefnet import Is
from beliefnet.model.lowering import Lowering
from beliefnet.model.sentence import to_sentence

A, B, C = Is("A"), Is("B"), Is("C")


def create_lookup(variables):
    return lambda name: (list(variables).index(name), variables[name])


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("A or B and not C", A | (B & ~C)),
        ("(A || B) && !C", (A | B) & ~C),
        ("NOT not A AND ~B", A & ~B),
        ("A => B -> C", A.implies(B.implies(C))),
        ("(A implies B) => C", A.implies(B).implies(C)),
        ("A or B, C", (A | B) & C),
        ("not X=a", ~Is("X", "a")),
        ("X != a", ~Is("X", "a")),
        ("X not in {b, a}", ~Is("X", {"a", "b"})),
        ("X in {0-3_days,12+,Asy/Patch, <5}", Is("X", ["0-3_days", "12+", "Asy/Patch", "<5"])),
        ("dog-out->Risque==élevé", Is("dog-out").implies(Is("Risque", "élevé"))),
        ("X=>=7.5", Is("X", ">=7.5")),
        ("A=>B", A.implies(B)),
        ("Door=in and nothing", Is("Door", "in") & Is("nothing")),
        ("""'not' = "(0, 5]" or Crohn's""", Is("not", "(0, 5]") | Is("Crohn's")),
        ("X=1", Is("X", 1.0)),
    ],
)
def test_text_parses_to_the_expected_sentence(text, sentence):
    assert to_sentence(text) == sentence
    assert hash(to_sentence(text)) == hash(sentence)


@pytest.mark.parametrize(
    ("text", "column", "pattern"),
    [
        ("A | B", 3, "'or'.*\n.*\n.*\n.*evidence="),
        ("(A | B)", 4, "'given'"),
        ("A and", 6, "Expected a variable"),
        ("A and or B", 7, "Expected a variable"),
        ("", 1, "Expected a variable"),
        ("(A or B", 8, r"'\)'"),
        ("Wet grass", 5, "quotes"),
        ("X=", 3, "Expected a state"),
        ("X in {a b}", 9, "','"),
        ("X in a", 6, "set of states"),
        ("X not a", 7, "'in'"),
        ("X='a", 3, "Unterminated quote"),
        ("(" * 5000 + "A" + ")" * 5000, 101, "nest"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_syntax_errors_report_their_column(text, column, pattern):
    with pytest.raises(bn.InputError, match=pattern) as error_info:
        to_sentence(text)
    assert f"column {column}:" in str(error_info.value)


def test_arbitrary_names_round_trip_through_str():
    rng = np.random.default_rng(0)
    fragments = [*"ab \"'\\=<>-!|&(){},\né", "not", "in", "or"]
    for _ in range(1000):
        name, state, other_name = (
            "".join(rng.choice(fragments, rng.integers(1, 4))) for _ in range(3)
        )
        sentence = (Is(name, state) | ~Is(other_name, state)).implies(
            ~Is(name, [state, other_name]) & Is(name)
        )
        assert to_sentence(str(sentence)) == sentence


@pytest.mark.parametrize("seed", range(100))
def test_evaluation_and_lowering_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    variables = {f"V{index}": tuple("abc"[: rng.integers(1, 4)]) for index in range(4)}
    cardinalities, lookup = [len(states) for states in variables.values()], create_lookup(variables)
    sentence, predicate = create_random_sentence(rng, variables)
    assignments = [
        dict(zip(variables, states, strict=True)) for states in product(*variables.values())
    ]
    expected = np.reshape([predicate(assignment) for assignment in assignments], cardinalities)
    get_column = np.indices(cardinalities, sparse=True).__getitem__

    assert (sentence.compute_truth_values(lookup, get_column) == expected).all()
    conjunct_values = [
        conjunct.compute_truth_values(lookup, get_column) for conjunct in sentence.split_conjuncts()
    ]
    assert (reduce(and_, conjunct_values) == expected).all()
    assert to_sentence(str(sentence)) == sentence == pickle.loads(pickle.dumps(sentence))

    lowering = Lowering(cardinalities)
    variable, mask = sentence.lower_to_event(lowering, lookup)
    assert not lowering.noise_variables
    assert (contract_factors(lowering, 4) == 1).all()
    lowering.factor([variable], mask.astype(float))
    assert (contract_factors(lowering, 4) == expected).all()


def test_split_conjuncts_applies_de_morgans_laws():
    sentence = to_sentence("A and not (B or not (C and A)) and not (A => B) and not (B and C)")
    assert sentence.split_conjuncts() == [A, ~B, C, A, A, ~B, ~(B & C)]


def test_single_variable_sentence_adds_no_factor():
    lowering = Lowering([3])
    variable, mask = to_sentence("X=a or X!=b => X=c").lower_to_event(
        lowering, lambda _: (0, ("a", "b", "c"))
    )
    assert (variable, mask.tolist(), lowering.tables) == (0, [False, True, True], [])


@pytest.mark.parametrize("connective", ["and", "or", "=>"])
def test_lowering_size_is_linear_in_the_term_count(connective):
    sentence = to_sentence(f" {connective} ".join(f"V{index}" for index in range(3000)))
    lowering = Lowering([2] * 3000)
    sentence.lower_to_event(lowering, lambda name: (int(name[1:]), ("true", "false")))
    assert sum(table.size for table in lowering.tables) == 8 * 2999
    assert pickle.loads(pickle.dumps(sentence)) == sentence


def test_nesting_depth_and_term_count_are_limited():
    max_depth_sentence = reduce(
        lambda inner, index: inner & A if index % 2 else inner | B, range(100), C
    )
    assert to_sentence(str(max_depth_sentence)) == max_depth_sentence
    assert max_depth_sentence.compute_truth_values(
        lambda _: (0, ("true", "false")), lambda _: np.array([0])
    ).all()
    with pytest.raises(bn.InputError, match="nesting depth 100"):
        max_depth_sentence | C
    with pytest.raises(bn.InputError, match="1,000,000 terms"):
        reduce(lambda sentence, _: (sentence & A) | (sentence & B), range(40), C)


def test_states_match_by_label():
    def compute_mask(sentence, *states):
        return (
            to_sentence(sentence).lower_to_event(Lowering([2]), lambda _: (0, states))[1].tolist()
        )

    assert (
        compute_mask("X", "no", "Yes") == compute_mask(Is("X", True), "no", "yes") == [False, True]
    )
    assert compute_mask(Is("X", False), "no", "yes", "maybe") == [True, False, False]
    assert (
        compute_mask(Is("X", 1), "1", "0")
        == compute_mask(Is("X", 1), "1.0", "2.0")
        == [True, False]
    )
    with pytest.raises(bn.InputError, match=r"X \(low, high\).*X=low"):
        compute_mask("X", "low", "high")
    with pytest.raises(bn.InputError, match="no state 'hihg'"):
        compute_mask("X=hihg", "low", "high")


def test_bool_conversion_invalid_operands_and_mutation_raise():
    with pytest.raises(bn.InputError, match="with &, "):
        bool(A)
    with pytest.raises(bn.InputError, match="got 3"):
        A & 3
    with pytest.raises(AttributeError):
        A.variable = "B"
