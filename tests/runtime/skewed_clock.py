"""Runs a script with a wall clock that is wrong: skewed_clock.py SECONDS SCRIPT [ARGUMENT...]

grpcio alone still sees the true time, because it must agree with the clock of its own C core.
"""

import runpy
import sys
import time

skew, *command = sys.argv[1:]
true_time = time.time


def skewed_time():
    caller = sys._getframe(1)
    # grpcio's compiled part has no frames, so it shows as a caller that never names `time`.
    compiled = "time" not in caller.f_code.co_names
    from_grpc = compiled or caller.f_globals.get("__name__", "").startswith("grpc")
    return true_time() + (0 if from_grpc else int(skew))


time.time = skewed_time
sys.argv = command
runpy.run_path(command[0], run_name="__main__")
