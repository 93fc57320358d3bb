"""End-to-end tests of the workbench's page in Chromium."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from fastapi import FastAPI
from helpers import create_random_network
from playwright.sync_api import expect

import beliefnet as bn
from beliefnet.workbench import create_app

# In the JSON form of IndexedDB records, {"$map": entries} is a Map and "$undefined" is undefined.
WRITE_RECORDS_SCRIPT = """async (json) => {
  const decode = (value) => {
    if (value === "$undefined") return undefined;
    if (value === null || typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map(decode);
    if (value.$map) return new Map(decode(value.$map));
    return Object.fromEntries(decode(Object.entries(value)));
  };
  const request = indexedDB.open("beliefnet", 1);
  await new Promise((resolve) => (request.onsuccess = resolve));
  const transaction = request.result.transaction("work", "readwrite");
  const store = transaction.objectStore("work");
  for (const { key, value } of decode(JSON.parse(json))) store.put(value, key);
  await new Promise((resolve) => (transaction.oncomplete = resolve));
}"""
READ_RECORDS_SCRIPT = """async () => {
  const getResult = (request) =>
    new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
  const database = await getResult(indexedDB.open("beliefnet", 1));
  const store = database.transaction("work").objectStore("work");
  const [keys, values] = await Promise.all([store.getAllKeys(), store.getAll()].map(getResult));
  const encode = (_, value) =>
    value instanceof Map ? { $map: [...value] } : value === undefined ? "$undefined" : value;
  return JSON.stringify(keys.map((key, index) => ({ key, value: values[index] })), encode);
}"""


def get_card(page, name):
    return page.locator("#cards").get_by_role("group", name=name, exact=True)


def get_state_row(page, name, state):
    return get_card(page, name).locator(".state").filter(has=page.get_by_text(state, exact=True))


def expect_probability(page, name, state, value):
    expected_text = value if isinstance(value, str) else f"{value:.4f}"
    expect(get_state_row(page, name, state).locator(".number")).to_have_text(expected_text)


def enter_text(page, label, text):
    field = page.get_by_label(label, exact=True).filter(visible=True)
    field.fill(str(text))
    field.press("Enter")


def click_button(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def open_editor(page, name):
    get_card(page, name).locator(".name").click()
    page.get_by_role("radio", name="Edit").check()
    expect(page.get_by_label("Name", exact=True)).to_have_value(name)


def download_network(page, output_directory, format="json"):
    click_button(page, "Download")
    with page.expect_download() as event:
        page.locator("#formats").get_by_text(f".{format}", exact=True).click()
    event.value.save_as(output_directory / f"saved.{format}")
    return bn.load(output_directory / f"saved.{format}")


def drag_element(page, source, target_position):
    source.hover()
    page.mouse.down()
    page.mouse.move(*target_position, steps=2)
    page.mouse.up()


def test_network_built_in_editor_round_trips_through_download(open_workbench, tmp_path):
    fire, page = bn.example("fire"), open_workbench()
    for variable_count, cpt in enumerate(fire.cpts, 1):
        click_button(page, "Add variable")
        expect(page.get_by_label("Name", exact=True)).to_have_value(f"X{variable_count}")
        enter_text(page, "Name", cpt.name)
        expect(get_card(page, cpt.name)).to_be_visible()
        for parent in cpt.parents:
            enter_text(page, "Add a parent", parent)
            expect(page.get_by_label(f"Remove parent {parent}")).to_be_visible()
        cells = page.locator("td:first-of-type input").all()
        for cell, probability in zip(cells, cpt.to_table()[..., 0].flat, strict=True):
            cell.fill(str(probability))
            cell.press("Tab")
    get_state_row(page, "Report", "true").click()
    expect_probability(page, "Fire", "true", "0.2305")

    page.reload()
    expect_probability(page, "Fire", "true", "0.2305")
    saved_net = download_network(page, tmp_path, "xdsl")
    for name in fire:
        np.testing.assert_allclose(saved_net.table(name), fire.table(name), rtol=1e-14)
        assert saved_net.details(name).position

    click_button(page, "New")
    expect(page.locator(".card")).to_have_count(0)
    (tmp_path / "f.xdsl.gz").write_bytes(gzip.compress((tmp_path / "saved.xdsl").read_bytes()))
    page.set_input_files("#file", tmp_path / "f.xdsl.gz")
    get_state_row(page, "Report", "true").click()
    expect_probability(page, "Fire", "true", "0.2305")


def test_analysis_explanations_and_conflicts_are_displayed(open_workbench):
    net, page = bn.example("electrical"), open_workbench("electrical")
    evidence = {"L1_lit": "false", "L2_lit": "false", "S3_pos": "up"}
    for finding in evidence.items():
        get_state_row(page, *finding).click()
    expect_probability(page, "Cb1_st", "broken", net.probability({"Cb1_st": "broken"}, evidence))

    get_card(page, "Cb1_st").locator(".name").click()
    best_variable = bn.analysis.value_of_information(net, "Cb1_st", evidence)[0].variable
    expect(page.locator("#insight .link").first).to_have_text(best_variable)
    expect(page.locator("#insight")).to_contain_text("L2_lit ← W4 ← W3 ← Cb1_st")
    expect(page.locator("#arcs .active").first).to_be_attached()
    page.get_by_role("radio", name="Explain").check()
    expect(page.locator("#explanations li")).to_have_count(5)

    get_state_row(page, "Outside_power", "dead").click()
    get_state_row(page, "P1", "live").click()
    expect(page.locator(".card.conflict .name")).to_have_text(["Outside_power", "P1"])
    expect(page.locator(".chip.conflict")).to_have_count(2)
    expect_probability(page, "Cb1_st", "broken", "–")  # noqa: RUF001
    get_state_row(page, "P1", "live").click()
    expect(page.locator(".card.conflict")).to_have_count(0)


def test_every_evidence_form_and_keyboard_input_update_posteriors(open_workbench):
    net, page = bn.example("fire"), open_workbench("fire")
    page.get_by_role("radio", name="Intervene").check()
    get_state_row(page, "Alarm", "true").click()
    expect_probability(page, "Leaving", "true", 0.88)
    expect_probability(page, "Fire", "true", 0.01)
    expect(page.locator("#arcs .cut")).to_have_count(2)
    click_button(page, "Clear")

    enter_text(page, "A sentence known to be true", "Smoke or Reprot")
    expect(page.locator("#sentence .error")).to_contain_text("Did you mean Report")
    enter_text(page, "A sentence known to be true", "Smoke or Report")
    evidence = ["Smoke or Report"]
    expect_probability(page, "Fire", "true", net.probability("Fire", evidence))

    enter_text(page, "Find a variable", "leav")
    page.get_by_text("Soft evidence on Leaving").click()
    page.locator("#soft-evidence").get_by_label("true").fill("2")
    click_button(page, "Enter")
    evidence.append({"Leaving": bn.Likelihood({"true": 2, "false": 1})})
    expect_probability(page, "Fire", "true", net.probability("Fire", evidence))

    get_card(page, "Leaving").locator(".name").focus()
    for key in "i", "ArrowDown", "Tab", "Enter":
        page.keyboard.press(key)
    expect_probability(page, "Fire", "true", net.probability("Fire", [*evidence, "Report"]))


def test_validation_errors_are_displayed_and_persist_across_reload(open_workbench):
    net = bn.Network([bn.Table("A", list("xyz"), [0.2, 0.3, 0.5])])
    page = open_workbench(net.add(bn.NoisyOr("B", {"A": {"x": 0.5}})))
    open_editor(page, "A")
    enter_text(page, "Add a parent", "B")
    expect(page.locator("#editor")).to_contain_text("cycle")
    enter_text(page, "x", 0.4)
    expect(page.locator("#editor")).to_contain_text("sums to 1.2")
    page.reload()
    expect(page.locator("#editor")).to_contain_text("sums to 1.2")
    expect_probability(page, "A", "x", 0.2)
    enter_text(page, "z", 0.3)
    expect_probability(page, "B", "true", 0.2)

    open_editor(page, "B")
    enter_text(page, "causes it given A = y", 1)
    expect_probability(page, "B", "true", 0.5)
    click_button(page, "Undo")
    expect_probability(page, "B", "true", 0.2)
    page.reload()
    click_button(page, "Redo")
    expect_probability(page, "B", "true", 0.5)


def test_structural_edits_keep_parameters_aligned_with_labels(open_workbench, tmp_path):
    rng = np.random.default_rng(0)
    roots = [bn.Table(name, list("xyz"), rng.dirichlet([1] * 3)) for name in "ABC"]
    table = rng.dirichlet([1, 1], (3, 3, 3))
    gate = bn.NoisyOr("G", {"B": {"y": 0.3, "z": 0.6}})
    rule = bn.Deterministic("R", "B=z or G")
    page = open_workbench(
        bn.Network([*roots, bn.Table("D", [0, 1], table, list("ABC")), gate, rule])
    )
    open_editor(page, "B")
    click_button(page, "Remove state x")
    expect(get_state_row(page, "B", "x")).to_have_count(0)
    enter_text(page, "State 2", "last")
    expect(get_state_row(page, "B", "last")).to_be_visible()
    enter_text(page, "Name", "Middle")
    open_editor(page, "A")
    expect(get_card(page, "Middle")).to_be_visible()
    click_button(page, "Delete variable")
    expect(get_card(page, "A")).to_have_count(0)

    box = get_card(page, "G").bounding_box()
    get_card(page, "C").hover()
    drag_element(page, get_card(page, "C").locator(".handle"), (box["x"] + 20, box["y"] + 10))
    expect(page.locator("#network-size")).to_have_text("5 variables, 6 arcs")
    initial_box = get_card(page, "D").bounding_box()
    drag_element(page, get_card(page, "D").locator(".name"), (200, 700))
    assert get_card(page, "D").bounding_box() != initial_box

    saved_net = download_network(page, tmp_path)
    assert saved_net.parents("D") == ("Middle", "C") == saved_net.parents("G")
    np.testing.assert_array_equal(saved_net.table("D"), table[0, 1:])
    assert saved_net.cpt("G").arguments()["causes"]["Middle"] == {"y": 0.3, "last": 0.6}
    assert saved_net.probability("R", {"Middle": "last"}) == pytest.approx(1)


def test_html_in_names_is_rendered_as_text(open_workbench):
    names = ["<img src=x onerror=alert(1)>", "\"'><b>&amp;</b>", "__proto__"]
    root = bn.Table(names[0], names, [0.2, 0.3, 0.5])
    page = open_workbench(
        bn.Network([root, bn.Table(names[2], names, np.eye(3), names[0])], names[1])
    )
    get_state_row(page, names[2], names[2]).click()
    expect_probability(page, names[0], names[2], "1")
    get_card(page, names[0]).locator(".name").click()
    expect(page.locator("#insight")).to_contain_text(f"{names[2]} ← {names[0]}")
    open_editor(page, names[2])
    expect(page.locator("#editor tbody th")).to_have_text(names)
    expect(page.locator("h1")).to_have_text(names[1])
    assert page.locator("b, main img, aside img").count() == 0


def test_mounted_page_with_token_recovers_from_cache_eviction(open_workbench):
    outer_app = FastAPI()
    outer_app.mount("/tools/bn", create_app(bn.example("burglary"), token="s3cret"))
    page = open_workbench(url_suffix="tools/bn/#token=s3cret", app=outer_app)
    expect_probability(page, "Burglary", "true", 0.001)
    assert "s3cret" not in page.url
    for index in range(20):
        document = json.dumps(
            {"format": "beliefnet", "version": 1, "name": f"{index}", "variables": []}
        )
        headers = {"Authorization": "Bearer s3cret"}
        assert page.request.post(f"{page.url}api/networks", data=document, headers=headers).ok
    get_state_row(page, "JohnCalls", "true").click()
    get_state_row(page, "MaryCalls", "true").click()
    expect_probability(page, "Burglary", "true", "0.2842")


def test_served_network_above_the_upload_limit_opens_and_reloads(open_workbench, monkeypatch):
    for module in "network_cache", "networks":
        monkeypatch.setattr(f"beliefnet.workbench.{module}.MAX_PARAMETERS", 1)
    page = open_workbench("burglary")
    expect_probability(page, "Burglary", "true", 0.001)
    page.evaluate("import('./page/history.js').then((module) => module.commitEdit(() => ({})))")
    page.reload()
    expect_probability(page, "Burglary", "true", 0.001)


def test_search_reveals_card_in_large_network(open_workbench):
    net = create_random_network(
        np.random.default_rng(1), variable_count=300, max_parents=1, zero_fraction=0
    )
    page = open_workbench(net)
    enter_text(page, "Find a variable", "V7")
    expect(get_card(page, "V7").locator(".number").first).to_have_text(
        "1" if len(net.states("V7")) == 1 else f"{net.query('V7')['V7']['s0']:.4f}"
    )
    expect(get_card(page, "V7")).to_be_in_viewport(ratio=1)


def test_slow_response_displays_waiting_message(open_workbench):
    page, pending_routes = open_workbench("fire"), []
    expect_probability(page, "Fire", "true", 0.01)
    page.route("**/api/query", lambda route: pending_routes.append(route))
    get_state_row(page, "Report", "true").click()
    expect(page.get_by_text("Waiting for the server")).to_be_visible()
    pending_routes[0].continue_()
    expect(page.get_by_text("Waiting for the server")).to_be_hidden()


def test_every_css_variable_is_defined(open_workbench):
    page = open_workbench()
    urls = page.locator("link[rel=stylesheet]").evaluate_all("links => links.map((x) => x.href)")
    css = "".join(page.request.get(url).text() for url in urls)
    defined_names = {"--card-width", *re.findall(r"(--[\w-]+):", css)}  # cards.js sets the width
    assert set(re.findall(r"var\((--[\w-]+)", css)) <= defined_names


def create_storage_network():
    """Create the network that was served when ``storage_v1.json`` was recorded."""
    return bn.Network(
        [
            bn.Table("A", list("xyz"), [0.2, 0.3, 0.5]),
            bn.Table("B", ["true", "false"], [0.4, 0.6]),
            bn.NoisyOr("C", {"A": {"x": 0.5}, "B": 0.7}, leak=0.1),
            bn.Deterministic("D", "A=y or C"),
        ],
        "Stored",
    )


def test_version_1_storage_is_restored_and_written_unchanged(open_workbench):
    """``storage_v1.json`` is a dump of the IndexedDB records that release 0.1.0 wrote."""
    records = (Path(__file__).parent / "storage_v1.json").read_text()
    net = create_storage_network()
    page = open_workbench(net)
    url = page.url
    page.goto(f"{url}palette.css")  # the same origin, without the page's scripts
    page.evaluate(WRITE_RECORDS_SCRIPT, records)
    page.goto(url)

    chips = ["A = x or z", "C or not D", "do(Renamed = true)", "C: likelihood 2 : 1"]
    expect(page.locator("#findings .chip")).to_contain_text(chips)
    evidence = [{"A": {"x", "z"}, "C": bn.Likelihood({"true": 2, "false": 1})}, "C or not D"]
    expect_probability(page, "A", "x", net.do({"B": "true"}).probability("A=x", evidence))
    expect(page.get_by_role("radio", name="Intervene")).to_be_checked()
    expect(page.get_by_role("radio", name="Edit")).to_be_checked()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.locator(".card.selected .name")).to_have_text("A")
    expect(page.get_by_role("textbox", name="x", exact=True)).to_have_value("0.4")
    expect(page.locator("#editor")).to_contain_text("sums to 1.2")
    expect(get_card(page, "D")).to_have_css("left", "-238.4px")
    open_editor(page, "D")
    expect(page.get_by_label("Definition")).to_have_value("{ incomplete")

    expect(page.get_by_role("button", name="Undo")).to_be_enabled()
    click_button(page, "Redo")
    expect(get_card(page, "X5")).to_be_attached()
    click_button(page, "Undo")
    expect(get_card(page, "X5")).to_have_count(0)
    open_editor(page, "A")
    assert json.loads(page.evaluate(READ_RECORDS_SCRIPT)) == json.loads(records)


def test_edits_keep_encoding_marks_and_provenance(open_workbench, tmp_path):
    details = {
        "A": bn.Details(role="target", fault_states=["y", "z"]),
        "B": bn.Details(role="observation", encoding={"note": ["kept"]}),
    }
    cpts = [bn.Table("A", list("xyz"), [0.5, 0.25, 0.25]), bn.Table("B", [0, 1], [[1, 0]] * 3, "A")]
    page = open_workbench(bn.Network(cpts, details=details, provenance={"note": "kept"}))
    open_editor(page, "A")
    enter_text(page, "State 2", "stuck")
    expect(get_state_row(page, "A", "stuck")).to_be_visible()
    click_button(page, "Remove state z")
    expect(get_state_row(page, "A", "z")).to_have_count(0)
    for format in ("json", "xdsl"):
        saved_net = download_network(page, tmp_path, format)
        assert saved_net.details("A") == bn.Details(role="target", fault_states=["stuck"])
        assert saved_net.details("B") == details["B"]
        assert saved_net.provenance == {"note": "kept"}


def test_edits_keep_a_cpt_unspecified_until_its_kind_is_changed(open_workbench, tmp_path):
    page = open_workbench(bn.Network([bn.Unspecified(name, list("xyz")) for name in "AB"]))
    expect(page.get_by_text("no table for A, B").first).to_be_visible()
    open_editor(page, "B")
    enter_text(page, "Add a parent", "A")
    expect(page.locator("#network-size")).to_have_text("2 variables, 1 arc")
    open_editor(page, "A")
    click_button(page, "Remove state z")
    expect(get_state_row(page, "A", "z")).to_have_count(0)
    assert download_network(page, tmp_path).cpts == (
        bn.Network([bn.Unspecified("A", list("xy")), bn.Unspecified("B", list("xyz"), "A")]).cpts
    )
    page.get_by_label("Kind of distribution").select_option("table")
    expect(page.get_by_text("no table for B").first).to_be_visible()
    assert download_network(page, tmp_path).table("A").tolist() == [0.5, 0.5]


@pytest.mark.parametrize(("rows", "is_restored"), [([0.4, 0.6], True), ([0.5, 0.5], False)])
def test_stored_work_survives_newly_read_metadata(open_workbench, rows, is_restored):
    cpts = create_storage_network().replace(bn.Table("B", ["true", "false"], rows)).cpts
    details = {"B": bn.Details(role="target", fault_states=("true",), experience=(10,))}
    page = open_workbench(bn.Network(cpts, "Stored", details=details))
    url = page.url
    page.goto(f"{url}palette.css")
    page.evaluate(WRITE_RECORDS_SCRIPT, (Path(__file__).parent / "storage_v1.json").read_text())
    page.goto(url)
    expect(get_card(page, "A")).to_be_attached()
    expect(page.get_by_role("button", name="Undo")).to_be_enabled(enabled=is_restored)
