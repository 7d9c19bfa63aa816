"""Every view at once, used harder than people would."""
import threading
import urllib.request
from contextlib import contextmanager

from harness import free_port


@contextmanager
def all_views(lab, keyheat):
    """The eviction log is on; twice a second `top`, `explain` and Prometheus each ask."""
    port, done = free_port(), threading.Event()
    keyheat.set(metrics=port, eviction_log=lab.dir / "evictions.jsonl")

    def look():
        with keyheat.connect() as client:
            while not done.wait(0.5):
                client.execute_command("TOP", "reads", 50)
                client.execute_command("TOP", "SUMMARY")
                client.execute_command("EXPLAIN", "k:1")
                urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read()

    viewer = threading.Thread(target=look)
    viewer.start()
    try:
        yield
        assert viewer.is_alive()
    finally:
        done.set()
        viewer.join()
        keyheat.set(metrics="off", eviction_log="off")
