"""How benchmarks are selected and print their figures."""
import os
import sys
from pathlib import Path


def _number(value, unit):
    if value is None:
        return "-"
    return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}") + unit


def rounds(usual):
    """How often to repeat a measurement: ROUNDS, if that is set."""
    return int(os.environ.get("ROUNDS", usual))


class Report:
    """A bench_X.py ends with `Report.main(part, ...)`; each part is a function of a Report."""

    def __init__(self):
        self.missed = 0
        self.traces = Path(os.environ["TRACES"]) if os.environ.get("TRACES") else None

    def figure(self, name, value, unit="", peer=None, at_least=None, at_most=None):
        """One line: keyheat's figure, the peer's from the same run, and the target if any."""
        bounds = [f"{sign} {_number(bound, unit)}"
                  for sign, bound in ((">=", at_least), ("<=", at_most)) if bound is not None]
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        self.missed += not met
        verdict = f"target {', '.join(bounds)}: {'met' if met else 'MISSED'}" if bounds else ""
        print(f"  {name:<52} {_number(value, unit):>12}  peer {_number(peer, unit):>12}  {verdict}"
              .rstrip(), flush=True)

    def note(self, text):
        print(f"  {text}", flush=True)

    @classmethod
    def main(cls, *parts):
        """Runs the parts named on the command line, or all. A missed target is not a failure."""
        by_name = {part.__name__: part for part in parts}
        names = sys.argv[1:] or list(by_name)
        if not set(names) <= set(by_name):
            sys.exit(f"no such part; choose from: {' '.join(by_name)}")
        report = cls()
        for name in names:
            title = (by_name[name].__doc__ or "").strip().partition("\n")[0]
            print(f"{name}: {title}", flush=True)
            by_name[name](report)
        print(f"{report.missed} targets missed")
