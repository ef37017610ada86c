"""The samplers on frames."""

import pandas as pd

from shapframe.runtime.progress import Advance
from shapframe.runtime.threads import thread_count
from shapframe.shapley.designs import Permutations, Regressions
from shapframe.shapley.game import Values
from shapframe.shapley.sampling import Sampler
from shapframe.shapley.tally import Rota
from shapframe.solvers.hybrids import Hybrids, widen
from shapframe.solvers.problem import Problem, Solver

DESIGNS = {"permutation": Permutations, "kernel": Regressions}
BUDGET_FOR_A_PLAYER = 32_768


class SampledSolver(Solver):
    def __init__(self, problem: Problem, hybrids: Hybrids, algorithm: str) -> None:
        self.problem, self.hybrids = problem, hybrids
        self.algorithm, self.uses_replica = algorithm, hybrids.compiled
        design = DESIGNS[algorithm](len(hybrids.active))
        rota = Rota(hybrids.outputs(hybrids.references), problem.seed)
        budget = problem.budget or BUDGET_FOR_A_PLAYER * design.n_players
        if budget <= (least := rota.fewest * design.size):
            raise ValueError(
                f"A budget of {budget:,} model rows is too small to sample {design.n_players} "
                f"players with standard errors. It takes at least {least + 1:,}."
            )
        n_units = (budget - 1) // design.size if design.size else rota.fewest  # 1 for the row.
        # The caller's own function may not be safe to call from several threads.
        threads = thread_count(problem.n_jobs) if hybrids.compiled else 1
        self.sampler = Sampler(design, rota, n_units, problem.tol, problem.seed, threads)
        self.chunk = self.sampler.chunk

    def __call__(self, frame: pd.DataFrame, advance: Advance) -> Values:
        found = self.sampler(self.hybrids.play(frame), self.hybrids.outputs(frame), advance)
        assert found.stderr is not None
        active, n_players = self.hybrids.active, len(self.problem.players)
        values, stderr = (widen(part, active, n_players) for part in (found.values, found.stderr))
        return found._replace(values=values, stderr=stderr)
