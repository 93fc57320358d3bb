from xml.etree import ElementTree

import beliefnet as bn
from beliefnet.visualization.notebook import MAX_RENDERED_VARIABLES, render_html

FIRE = bn.example("fire")


def parse_rows(html):
    return [[cell.text or "" for cell in row] for row in ElementTree.fromstring(html).iter("tr")]


def test_cpt_view_shows_the_first_rows():
    assert parse_rows(render_html(FIRE.cpt("Fire"))) == [
        ["true", "false"],
        ["0.010000", "0.990000"],
    ]
    assert parse_rows(render_html(FIRE.cpt("Alarm")))[2][:3] == ["true", "false", "0.850000"]
    causes = [bn.Table(f"C{index}", [True, False], [0.5, 0.5]) for index in range(20)]
    unbound_gate = bn.NoisyOr("E", {cause.name: 0.1 for cause in causes})
    assert render_html(unbound_gate) is None
    bound_gate = bn.Network([*causes, unbound_gate]).cpt("E")
    assert parse_rows(render_html(bound_gate))[-1] == ["… and 1,048,512 more rows"]


def test_markup_in_names_is_escaped():
    name = "<b>&amp;"
    net = bn.Network([bn.Table(name, [name, "b"], [0.25, 0.75])], name)
    views = list(map(render_html, [net.cpt(name), net.query(), net]))
    assert parse_rows(views[1])[1:] == [[name, name, "0.250000"], ["", "b", "0.750000"]]
    assert ElementTree.fromstring(views[0]).findtext("caption") == f"P({name})"
    for view in views:
        assert "<b>" not in view and name in ElementTree.fromstring(view).itertext()


def test_large_network_has_no_html_view():
    cpts = [bn.Table(f"V{index}", ["on"], [1]) for index in range(MAX_RENDERED_VARIABLES + 1)]
    assert render_html(bn.Network(cpts)) is None
    assert render_html(bn.Network(cpts[1:])).startswith("<svg")


def test_display_hook_renders_the_graph_of_a_network():
    svg = ElementTree.fromstring(FIRE._repr_html_())
    assert [element.text for element in svg.iterfind(".//{*}text")] == list(FIRE)
    arcs = {element.findtext("{*}title") for element in svg.iterfind(".//{*}path")}
    assert arcs == {f"{parent} → {child}" for parent, child in FIRE.graph.arcs}


def test_display_hook_renders_the_probabilities_of_cpts_and_results():
    assert parse_rows(FIRE.cpt("Smoke")._repr_html_()) == [
        ["Fire", "true", "false"],
        ["true", "0.900000", "0.100000"],
        ["false", "0.010000", "0.990000"],
    ]
    header = ["variable", "state", "probability"]
    fire_rows = [["Fire", "true", "0.010000"], ["", "false", "0.990000"]]
    smoke_rows = [["Smoke", "true", "0.018900"], ["", "false", "0.981100"]]
    posterior = FIRE.query(["Fire", "Smoke"])
    assert parse_rows(posterior._repr_html_()) == [header, *fire_rows, *smoke_rows]
    assert parse_rows(posterior["Fire"]._repr_html_()) == [header, *fire_rows]
    assert parse_rows(FIRE.joint("Fire")._repr_html_()) == [
        ["Fire", "probability"],
        ["true", "0.010000"],
        ["false", "0.990000"],
    ]


def test_approximate_posterior_names_its_method_in_the_caption():
    html = FIRE.query(evidence="Report", method="gibbs", seed=0)._repr_html_()
    assert "gibbs" in ElementTree.fromstring(html).findtext("caption")
