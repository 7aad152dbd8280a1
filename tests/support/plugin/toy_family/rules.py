from gemmsmith.core.datatype import DataType


def unsupported(problem, target):
    return None if {problem.a, problem.b, problem.dest} == {DataType.F32} else "any type but f32"


def reject(problem, solution, target):
    return None
