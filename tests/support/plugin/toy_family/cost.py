def rates(arch):
    return 1e9


class Model:
    def __init__(self, problem, columns, arch, hardware):
        self.problem, self.columns = problem, columns

    def seconds(self, case, rates):
        return 1e-6 + case.size.flops(self.problem) / rates / self.columns["depth_u"]
