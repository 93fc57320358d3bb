"""The features that no other suite times: at two sizes, as commands, and over HTTP."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import beliefnet as bn
from benchmarks.harness import (
    format_seconds,
    load_kernels,
    measure_median_seconds,
    sample_codes,
    time_call,
    to_evidence_sets,
)

_VARIABLE_COUNTS = 100, 1000
_MAX_TIME_RATIO = 20
"""For ten times the variables, with a margin for CPU cache effects. Quadratic time gives 100."""
_ROW_COUNT = 200
_FORMATS = ("bif", "xmlbif", "net", "xdsl", "dne", "dsc", "uai", "json")
_MAX_ARC_SPAN, _STRUCTURE_PERIOD, _FINDING_COUNT = 8, 25, 10


class Workload:
    """A network and query inputs. Its arcs are short and periodic, so its treewidth is constant."""

    def __init__(self, variable_count, directory):
        cpts = []
        for child in range(variable_count):
            rng = np.random.default_rng(child % _STRUCTURE_PERIOD)
            candidates = rng.permutation(range(max(0, child - _MAX_ARC_SPAN), child))
            parents = [cpts[index] for index in candidates[: rng.integers(1, 4)]]
            states = list("abcd"[: rng.integers(2, 5)])
            rows = rng.dirichlet(np.ones(len(states)), [len(parent.states) for parent in parents])
            cpts.append(bn.Table(f"X{child}", states, rows, [parent.name for parent in parents]))
        self.net = net = bn.Network(cpts)
        self.path_stem = directory / str(variable_count)
        self.rows = net.sample(_ROW_COUNT, seed=0, blanks=0.8)
        self.target = next(
            name for name in net.variables[variable_count // 2 :] if net.children(name)
        )
        self.cause = net.parents(self.target)[0]
        self.targets = [self.target, self.cause, "X1"]
        [sample] = to_evidence_sets(net, sample_codes(net, 1, 1))
        observed = net.variables[:: -variable_count // _FINDING_COUNT]
        self.evidence = {name: sample[name] for name in observed if name not in self.targets}
        self.event, self.sentence = f"{self.target}=a", f"X1=a or not {self.cause}=b"
        self.constraint = f"P({self.event}) >= {net.probability(self.event, self.evidence) + 0.02}"
        uniform = dict.fromkeys(net.states("X0"), 1 / len(net.states("X0")))
        self.jeffrey_finding = {"X0": bn.Jeffrey(uniform)}
        self.endpoints = "X0", net.variables[-1]

    def save_network(self, extension):
        bn.save(self.net, f"{self.path_stem}.{extension}")

    def load_network(self, extension):
        return bn.load(f"{self.path_stem}.{extension}")

    def get_python_calls(self):
        net, evidence, target, cause = self.net, self.evidence, self.target, self.cause
        return {
            "all marginals": lambda: net.query(None, evidence),
            **{f"save {name}": partial(self.save_network, name) for name in _FORMATS},
            **{f"load {name}": partial(self.load_network, name) for name in _FORMATS},
            "joint": lambda: net.joint(self.targets, evidence),
            "probability": lambda: net.probability(self.sentence, evidence),
            "sentence as evidence": lambda: net.query(None, [evidence, self.sentence]),
            "Jeffrey": lambda: net.query(None, [evidence, self.jeffrey_finding]),
            "map": lambda: net.map(self.targets, evidence),
            "10 best": lambda: net.explanations(10, None, evidence),
            f"fill {_ROW_COUNT} rows": lambda: net.predict(self.rows, target, fill=True),
            f"sample {_ROW_COUNT} rows": lambda: net.sample(_ROW_COUNT, evidence, seed=0),
            "why": lambda: bn.analysis.why(net, target, evidence),
            "value of information": lambda: bn.analysis.value_of_information(net, target, evidence),
            "tune": lambda: bn.analysis.tune(net, self.constraint, evidence),
            "check": lambda: bn.analysis.check(net),
            "effect": lambda: bn.causal.effect(net, target, {cause: "a"}, versus={cause: "b"}),
            "minimal separator": lambda: net.graph.minimal_separator(*self.endpoints),
            "smallest separator": lambda: net.graph.smallest_separator(*self.endpoints),
            "CPDAG": lambda: net.graph.cpdag(),
            "draw": lambda: bn.draw(net, evidence),
            "replace, then query": lambda: net.replace(net.cpt(target)).query(None, evidence),
            "do, then query": lambda: net.do({cause: "a"}).query(None, evidence),
        }

    def get_command_arguments(self):
        findings = [f"--evidence={name}={state}" for name, state in self.evidence.items()]
        return {
            "query": findings,
            "probability": [self.sentence, *findings],
            "map": [*self.targets, *findings],
            "why": [self.target, *findings],
            "observe": [self.target, *findings],
            "tune": [self.constraint, *findings],
            "check": [],
            "draw": findings,
            "convert": [f"{self.path_stem}.xdsl"],
        }

    def get_request_bodies(self):
        body = {"evidence": self.evidence}
        return {
            "query": body,
            "probability": {"event": self.sentence, **body},
            "explanations": {"k": 10, **body},
            "predict": {"cases": [self.evidence] * 100, "targets": [self.target]},
            "why": {"target": self.target, **body},
            "observations": {"target": self.target, **body},
            "sensitivity": {"event": self.event, **body},
            "layout": {},
            "export": {"format": "bif"},
        }


def measure_warm_seconds(function):
    function()
    return measure_median_seconds(function, 15 if time_call(function)[0] < 0.01 else 3)


def measure_command_seconds(workload, name):
    arguments = workload.get_command_arguments()[name]
    command = [sys.executable, "-m", "beliefnet", name, f"{workload.path_stem}.bif", *arguments]
    return time_call(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))[0]


def measure_http_seconds(workload, name):
    from fastapi.testclient import TestClient

    from beliefnet.workbench import create_app

    with TestClient(create_app(workload.net), base_url="http://localhost") as client:
        send_request = partial(
            client.post, f"/api/{name}", json=workload.get_request_bodies()[name]
        )
        return measure_warm_seconds(lambda: send_request().raise_for_status())


def run_suite(options, report):
    load_kernels()
    headers, times, time_ratios = [f"{count:,} nodes" for count in _VARIABLE_COUNTS], {}, {}
    with TemporaryDirectory() as directory:
        workloads = [Workload(count, Path(directory)) for count in _VARIABLE_COUNTS]
        report.print_row("Python", *headers, "growth", "in queries")
        for name in workloads[0].get_python_calls():
            # The larger network runs first, since it is the one that triggers kernel loading.
            large_seconds, small_seconds = (
                measure_warm_seconds(workload.get_python_calls()[name])
                for workload in reversed(workloads)
            )
            times[name], time_ratios[name] = large_seconds, large_seconds / small_seconds
            ratios = f"{time_ratios[name]:.1f}", f"{large_seconds / times['all marginals']:,.1f}"
            report.print_row(name, *map(format_seconds, (small_seconds, large_seconds)), *ratios)
        for interface, names, measure_seconds in (
            ("command", workloads[0].get_command_arguments(), measure_command_seconds),
            ("HTTP", workloads[0].get_request_bodies(), measure_http_seconds),
        ):
            report.print_row(interface, *headers)
            for name in names:
                report.print_row(
                    name,
                    *(format_seconds(measure_seconds(workload, name)) for workload in workloads),
                )
    worst = max(time_ratios, key=time_ratios.get)
    report.check_target(
        f"ten times the size, worst ({worst})", time_ratios[worst], max_value=_MAX_TIME_RATIO
    )
