from gemmsmith.core.solution import Solution


def candidates(problem, target):
    return [Solution("toy", 1, 1, 1), Solution("toy", 1, 1, 4), Solution("toy", 1, 1, 4).with_options(IgnorePicks=1)]


def fallback(problem, target):
    return Solution("toy", 1, 1, 1)


def adopt(problem, solution, target):
    return solution if solution.family == "toy" else fallback(problem, target)
