"""Traffic from the load tool, tests/bench/load; `build/load --help` lists its options."""
import json

from .process import BUILD, Process, flags


class Load(Process):
    def __init__(self, directory, server, options):
        super().__init__([BUILD / "load", *server.target, *flags(options)], directory / "load.log")

    def result(self, timeout=600):
        """Waits for the end and returns the counts."""
        assert self.wait(timeout) == 0, self.log()
        return json.loads(self.log().splitlines()[-1])

    def finish(self):
        """Ends the traffic now and returns the counts."""
        self.wait_log("started")
        self.stop()
        return self.result()
