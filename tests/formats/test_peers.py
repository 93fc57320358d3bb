"""Peer libraries compute the same posteriors from saved files. Tests skip if a peer is missing."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import beliefnet as bn


@pytest.fixture
def save_networks(small_network, create_edge_case_network, tmp_path, load_text):
    """Return a generator function of (saved path, network loaded without metadata comments)."""

    def iterate_saved(extension, *, with_edge_cases=True):
        data = small_network.sample(200, seed=0)
        nets = [small_network, bn.fit(small_network, data), bn.learn(data, seed=0)]
        for seed in range(6 * with_edge_cases):
            net = create_edge_case_network(seed).remove("tiny")
            # No peer accepts a variable with one state, and pyAgrum reads single precision.
            states = {cpt.name: [*cpt.states, "extra"] for cpt in net.cpts}
            rng = np.random.default_rng(seed)
            nodes = [
                bn.Table(
                    name,
                    states[name],
                    rng.dirichlet(
                        [0.5] * len(states[name]), [len(states[parent]) for parent in parents]
                    ),
                    parents,
                )
                for name, parents in zip(net, map(net.parents, net), strict=True)
            ]
            details = {
                name: bn.Details(original.title, original.comment, original.position)
                for name, original in zip(net, map(net.details, net), strict=True)
            }
            nets.append(bn.Network(nodes, net.name, net.comment, details))
        for index, net in enumerate(nets):
            path = tmp_path / f"saved{index}.{extension}"
            bn.save(net, path)
            text = re.sub(r"(?m)^\S+ beliefnet: .*", "", path.read_text(encoding="utf-8"))
            yield path, load_text(extension, text)

    return iterate_saved


def select_evidence(net):
    """Return the variable with the most parents, and its last state."""
    name = max(net, key=lambda variable: len(net.parents(variable)))
    return name, net.states(name)[-1]


def compute_posteriors(net):
    """Return the concatenated posteriors of the unobserved variables."""
    observed, state = select_evidence(net)
    posterior = net.query(evidence={observed: state})
    return np.concatenate([posterior[name].array for name in net if name != observed])


def compute_pyagrum_posteriors(path, net):
    gum = pytest.importorskip("pyagrum")
    observed, _ = select_evidence(net)
    inference = gum.LazyPropagation(gum.loadBN(str(path)))
    inference.setEvidence({observed: len(net.states(observed)) - 1})
    return np.concatenate([inference.posterior(name).toarray() for name in net if name != observed])


def compute_pgmpy_posteriors(path, net, reader):
    readers = pytest.importorskip("pgmpy.readwrite")
    from pgmpy.inference import VariableElimination

    inference = VariableElimination(getattr(readers, f"{reader}Reader")(str(path)).get_model())
    observed, state = select_evidence(net)
    posteriors = []
    for name in net:
        if name != observed:
            factor = inference.query([name], {observed: state}, show_progress=False)
            assert tuple(factor.state_names[name]) == net.states(name)
            posteriors.append(factor.values)
    return np.concatenate(posteriors)


@pytest.mark.parametrize("extension", ["bif", "bifxml", "net"])
def test_pyagrum_computes_the_same_posteriors(extension, save_networks):
    for path, net in save_networks(extension):
        actual = compute_pyagrum_posteriors(path, net)
        assert actual == pytest.approx(compute_posteriors(net), abs=1e-5)


@pytest.mark.parametrize("extension", ["xdsl", "uai"])
def test_pyagrum_reverses_the_parent_order(extension, small_network, tmp_path):
    path = tmp_path / f"saved.{extension}"
    bn.save(bn.Network(small_network.cpts), path)
    path.write_text(re.sub("# beliefnet: .*", "", path.read_text()))
    net = bn.load(path)
    actual = compute_pyagrum_posteriors(path, net)
    assert actual != pytest.approx(compute_posteriors(net), abs=1e-2)
    reversed_net = bn.load(path, parent_order="reversed")
    assert actual == pytest.approx(compute_posteriors(reversed_net), abs=1e-5)


@pytest.mark.parametrize("extension", ["xdsl", "uai"])
def test_pyagrum_files_load_with_reversed_parent_order(extension, tmp_path):
    gum = pytest.importorskip("pyagrum")
    gum.initRandom(1)
    peer_net, path = gum.fastBN("A->D<-B[3];C[4]->D"), tmp_path / f"peer.{extension}"
    gum.saveBN(peer_net, str(path))
    with pytest.raises(bn.InputError, match="parent_order"):
        bn.load(path)
    net = bn.load(path, parent_order="reversed")
    names = {name: name if extension == "xdsl" else str(peer_net.idFromName(name)) for name in "BD"}
    expected = gum.getPosterior(peer_net, target="B", evs={"D": 1}).toarray()
    actual = net.query(names["B"], {names["D"]: "1"})[names["B"]].array
    assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("extension", "reader"), [("bif", "BIF"), ("xml", "XMLBIF"), ("xdsl", "XDSL"), ("net", "NET")]
)
def test_pgmpy_computes_the_same_posteriors(extension, reader, save_networks):
    # pgmpy's NET reader splits labels at spaces, and parses "node" in a comment as a keyword.
    for path, net in save_networks(extension, with_edge_cases=extension != "net"):
        assert compute_pgmpy_posteriors(path, net, reader) == pytest.approx(compute_posteriors(net))


@pytest.mark.parametrize(("extension", "pgmpy_format"), [("bif", "BIF"), ("bifxml", "XMLBIF")])
def test_files_that_peers_write_give_the_same_posteriors(extension, pgmpy_format, save_networks):
    gum, readwrite = pytest.importorskip("pyagrum"), pytest.importorskip("pgmpy.readwrite")
    path, net = next(save_networks(extension))
    pyagrum_path, pgmpy_path = path.with_stem("pyagrum"), path.with_stem("pgmpy")
    gum.saveBN(gum.loadBN(str(path)), str(pyagrum_path))
    model = getattr(readwrite, f"{pgmpy_format}Reader")(str(path)).get_model()
    getattr(readwrite, f"{pgmpy_format}Writer")(model).write(str(pgmpy_path))
    for peer_path in (pyagrum_path, pgmpy_path):
        loaded = bn.load(peer_path)
        actual = compute_posteriors(bn.Network(map(loaded.cpt, net)))
        assert actual == pytest.approx(compute_posteriors(net), abs=1e-6)


def test_pgmpy_scrambles_uai_tables(tmp_path):
    readers = pytest.importorskip("pgmpy.readwrite")
    from pgmpy.inference import VariableElimination

    # These rows are also normalized if the child varies slowest, so pgmpy raises no error.
    rows = [[0.9, 0.1], [0.3, 0.7], [0.1, 0.9], [0.7, 0.3]]
    net = bn.Network([bn.Table("A", range(4), [0.25] * 4), bn.Table("B", range(2), rows, "A")])
    bn.save(net, tmp_path / "saved.uai")
    inference = VariableElimination(readers.UAIReader(str(tmp_path / "saved.uai")).get_model())
    actual = inference.query(["var_0"], {"var_1": 1}, show_progress=False).values
    assert actual != pytest.approx(compute_posteriors(net), abs=0.1)


@pytest.mark.parametrize("extension", ["bif", "net", "dsc"])
def test_bnlearn_computes_the_same_posteriors(extension, save_networks):
    if not shutil.which("Rscript"):
        pytest.skip("R is absent")
    paths, nets = zip(*save_networks(extension), strict=True)
    observed_names = ", ".join(f'"{select_evidence(net)[0]}"' for net in nets)
    # bnlearn has no exact inference, so its likelihood is summed over all joint states.
    script = f"""if (!requireNamespace("bnlearn", quietly = TRUE)) quit(status = 9)
        for (index in seq_along(commandArgs(TRUE))) {{
          fitted <- bnlearn::read.{extension}(commandArgs(TRUE)[index])
          observed <- c({observed_names})[index]
          rows <- expand.grid(lapply(fitted, function(node) dimnames(node$prob)[[1]]))
          weights <- exp(logLik(fitted, rows, by.sample = TRUE))
          weights <- weights * (as.integer(rows[[observed]]) == nlevels(rows[[observed]]))
          for (name in setdiff(names(fitted), observed))
            cat(format(tapply(weights, rows[[name]], sum) / sum(weights), digits = 15), "")
        }}"""
    process = subprocess.run(["Rscript", "-e", script, *paths], capture_output=True, text=True)
    if process.returncode == 9:
        pytest.skip("bnlearn is absent")
    assert process.returncode == 0, process.stderr
    expected = np.concatenate(list(map(compute_posteriors, nets)))
    assert np.array(process.stdout.split(), dtype=float) == pytest.approx(expected)
