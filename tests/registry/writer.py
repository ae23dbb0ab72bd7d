"""A publisher in a process of its own: `python -m tests.registry.writer STORE OFFSET KILL_AT`.

It waits for a line on standard input, so that several can start together. It kills itself at the
KILL_AT-th point of its writes, and survives if there are fewer.
"""

import itertools
import os
import signal
import sys

from tests.serving.artifacts import candidate
from trueband.registry.versions import Registry

if __name__ == "__main__":
    registry, points = Registry(sys.argv[1]), itertools.count(1)

    def fatal(step):
        def stepped(*arguments):
            result = step(*arguments)
            if next(points) == int(sys.argv[3]):
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return stepped

    os.fsync = fatal(os.fsync)  # in a folder: with the draft written, and with it renamed
    registry.store.write = fatal(registry.store.write)
    expected = registry.pointer()
    print("ready", flush=True)
    input()
    print(registry.publish(candidate(offset=float(sys.argv[2])), expected=expected).published)
