import subprocess
import sys
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import beliefnet as bn
from beliefnet.cli.main import main

FIRE = bn.example("fire")


def find_elements(picture, tag):
    return list(ElementTree.fromstring(str(picture)).iterfind(f".//{{*}}{tag}"))


def get_texts(picture):
    return [element.text for element in find_elements(picture, "text")]


def test_posteriors_findings_and_interventions_are_shown():
    assert get_texts(bn.draw(FIRE, "Report"))[:3] == ["Fire", "true", "0.2305"]
    picture = bn.draw(FIRE, {"Smoke": True}, do={"alarm": True})
    assert {"do(Alarm)", "0.8800", "observed", "set by intervention", "prior"} < set(
        get_texts(picture)
    )
    assert sum("stroke-dasharray" in arc.attrib for arc in find_elements(picture, "path")) == 2
    assert get_texts(bn.draw(FIRE, bars=False)) == get_texts(bn.draw(FIRE.graph)) == list(FIRE)


def test_stronger_arcs_are_thicker():
    picture = bn.draw(FIRE, strengths={("Fire", "Smoke"): 9, ("Fire", "Alarm"): 1})
    widths = {arc[0].text: arc.get("stroke-width") for arc in find_elements(picture, "path")}
    assert float(widths["Fire → Smoke: 9"]) > float(widths["Fire → Alarm: 1"])


def test_learned_network_shows_its_bootstrap_strengths():
    learned = bn.learn(FIRE.sample(2000, seed=0), bootstrap=3, seed=0)
    titles = [arc[0].text for arc in find_elements(bn.draw(learned, bars=False), "path")]
    assert titles and all(": " in title for title in titles)


def test_tornado_plot_lists_the_widest_range_first():
    sensitivity = bn.analysis.sensitivity(FIRE, "Fire", "Report", spread=0.1)
    labels = [text for text in get_texts(bn.draw(sensitivity, top=3)) if text.startswith("P(")]
    assert labels[:2] == [sensitivity.question, "P(Fire=true)"] and len(labels) == 4


def test_markup_in_names_is_escaped():
    name, states = "<script>&\"'", ["</text><a>", "bell\x07", "long" * 99]
    picture = bn.draw(
        bn.Network([bn.Table(name, states, [0.2, 0.3, 0.5])], name), {name: states[0]}
    )
    assert {name, states[0], "bell\\x07"} < set(get_texts(picture))
    assert states[2] in [title.text for title in find_elements(picture, "title")]
    assert not find_elements(picture, "script") + find_elements(picture, "a")


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        ("fire", {}, "subject must be .* got str"),
        (FIRE, {"theme": "drak"}, "Did you mean dark"),
        (FIRE, {"strengths": {"Fire": 1}}, "parent, child"),
        (FIRE, {"do": {"Smoke": bn.NoisyOr("Smoke", {"Tampering": 1})}}, "adds arcs"),
        (FIRE.graph, {"evidence": "Fire"}, "require subject to be a Network"),
    ],
)
def test_invalid_arguments_are_rejected(subject, options, message):
    with pytest.raises(bn.InputError, match=message):
        bn.draw(subject, **options)


def test_command_prints_or_saves_the_svg(tmp_path):
    result = CliRunner().invoke(main, ["draw", "fire", "-e", "Smoke=true", "--do", "Alarm=true"])
    assert result.output.strip() == bn.draw(FIRE, "Smoke", do={"Alarm": "true"}).svg
    CliRunner().invoke(main, ["draw", "fire", "--tornado", "Fire", "-o", tmp_path / "t.svg"])
    assert "parameter raised" in get_texts((tmp_path / "t.svg").read_text(encoding="utf-8"))


def test_drawing_imports_no_server_or_heavy_dependency():
    code = "import sys, beliefnet as bn; bn.draw(bn.example('fire')); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"fastapi", "starlette", "uvicorn", "numba", "polars"}.isdisjoint(modules)


def test_workbench_exports_draw():
    from beliefnet import workbench

    assert workbench.draw is bn.draw
