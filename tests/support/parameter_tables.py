"""Each family's table of parameters, as docs/extending.md shows it. Run this file to print them."""

from gemmsmith.core.arch import ARCHITECTURES
from gemmsmith.families import family, family_names


def tables():
    for name in dict.fromkeys(name for arch in ARCHITECTURES.values() for name in family_names(arch)):
        rows = [
            f"| `{one.name}` | {one.abbreviation} | {one.values[0]} to {one.values[-1]} | "
            f"{'launch' if one.at_launch else 'compile'} | {one.help} |"
            for one in family(name).parameters.PARAMETERS.values()
        ]
        head = [f"### {name}", "", "| name | in names | values | set at | meaning |", "|---|---|---|---|---|"]
        yield from ["\n".join(head + rows) + "\n"] if rows else []


if __name__ == "__main__":
    print("\n".join(tables()), end="")
