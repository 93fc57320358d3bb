"""Adapters for the peer libraries. Each gets the same doubles and uses its fastest public API.

An engine factory maps a target, or None for all variables, to a pair of functions: one runs a
query for the given evidence, and the other flattens its result into an array.
"""

from functools import cache

import numpy as np


def create_agrum_model(net):
    """Build the model through the API, since pyAgrum's readers round to single precision."""
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    model = pyagrum.BayesNet()
    for cpt in net.cpts:
        model.add(pyagrum.LabelizedVariable(cpt.name, "", list(cpt.states)))
    model.beginTopologyTransformation()
    for cpt in net.cpts:
        for parent in reversed(cpt.parents):
            model.addArc(parent, cpt.name)
    model.endTopologyTransformation()
    for cpt in net.cpts:
        table = model.cpt(cpt.name)
        family = [*cpt.parents, cpt.name]
        axes = [family.index(name) for name in reversed(table.names)]
        table.fillWith(cpt.to_table().transpose(axes).ravel().tolist())
    return model


def create_agrum_engine(model, targets):
    import pyagrum

    engine = pyagrum.LazyPropagation(model)
    engine.setNumberOfThreads(1)
    if len(targets) == 1:
        engine.addTarget(*targets)

    def run_query(evidence, model=model):  # The engine crashes if its model is garbage collected.
        engine.setEvidence(evidence)
        engine.makeInference()
        return [engine.posterior(name) for name in targets]

    return run_query, lambda result: np.concatenate([table.toarray() for table in result])


def create_agrum_factory(net):
    model = create_agrum_model(net)
    return lambda target: create_agrum_engine(model, [target] if target else net.variables)


def create_compiled_knowledge_factory(net, compiler="FE_BEST_JOINTREE"):
    from ck.pgm import PGM
    from ck.pgm_circuit.marginals_program import MarginalsProgram
    from ck.pgm_compiler import NamedPGMCompiler

    model = PGM()
    variables = {cpt.name: model.new_rv(cpt.name, cpt.states) for cpt in net.cpts}
    for cpt in net.cpts:
        factor = model.new_factor(*(variables[name] for name in (*cpt.parents, cpt.name)))
        factor.set_dense().set_flat(*cpt.to_table().ravel().tolist())
    circuit = NamedPGMCompiler[compiler](model)
    indicators = {
        (name, state): variable[index]
        for name, variable in variables.items()
        for index, state in enumerate(variable.states)
    }

    @cache
    def create_engine(target):
        program = MarginalsProgram(circuit, target and [variables[target]])

        def run_query(evidence):
            return program.compute_conditioned(*[indicators[item] for item in evidence.items()])

        return run_query, lambda result: result[:-1].copy()

    return create_engine
