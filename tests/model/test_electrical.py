"""Known posteriors of the electrical example, whose CPTs are mostly deterministic."""

import pytest

import beliefnet as bn

NET = bn.example("electrical")
SWITCHES_OK = {f"S{index}_st": "ok" for index in (1, 2, 3)}
POWERED_EVIDENCE = {
    "Outside_power": "live",
    "Cb1_st": "ok",
    "L1_st": "ok",
    "L2_st": "ok",
    **SWITCHES_OK,
}


@pytest.mark.parametrize("first_position", ["up", "down"])
@pytest.mark.parametrize("second_position", ["up", "down"])
def test_l1_is_lit_when_the_two_way_switches_agree(first_position, second_position):
    evidence = {**POWERED_EVIDENCE, "S1_pos": first_position, "S2_pos": second_position}
    assert NET.probability("L1_lit", evidence) == pytest.approx(
        float(first_position == second_position)
    )
    inverted_evidence = {**evidence, "S1_st": "upside_down"}
    assert NET.probability("L1_lit", inverted_evidence) == pytest.approx(
        float(first_position != second_position)
    )


def test_one_dead_outlet_implies_that_its_breaker_is_broken():
    assert NET.probability("Cb1_st=broken", "P1=dead and P2=live") == pytest.approx(1)


def test_unlit_lights_lower_the_probability_that_the_breaker_is_ok():
    evidence = {"Outside_power": "live", "S1_pos": "up", "S2_pos": "up", "S3_pos": "up"}
    assert NET.probability("Cb1_st=ok", [evidence, "not L1_lit and not L2_lit"]) < 0.5
    assert NET.probability("Cb1_st=ok", [evidence, "not L1_lit and L2_lit"]) == pytest.approx(1)


def test_a_light_depends_only_on_its_status_and_its_wire():
    other_variables = set(NET.variables) - {"L1_lit", "L1_st", "W0"}
    assert NET.graph.d_separated("L1_lit", other_variables, given=["L1_st", "W0"])
