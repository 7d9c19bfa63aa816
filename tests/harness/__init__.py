"""Private servers and daemons for the end-to-end tests and the benchmarks."""
from .daemon import KEYHEAT, Daemon
from .lab import Lab
from .load import Load
from .process import ROOT, Process, cpu_seconds, free_port, stays, wait_until
from .report import Report, rounds
from .server import DEFAULT_BUILD, MB, Server, find_build, installed_builds

__all__ = [
    "DEFAULT_BUILD", "KEYHEAT", "MB", "ROOT", "Daemon", "Lab", "Load", "Process", "Report",
    "Server", "cpu_seconds", "find_build", "free_port", "installed_builds", "rounds", "stays",
    "wait_until",
]
