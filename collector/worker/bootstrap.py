"""The script that the agent's interpreter runs. It lends regate's own modules to it, and none of its dependencies."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("regate needs the agent's Python to be 3.10 or later, and this is " + sys.version.split()[0])

import os
from importlib.machinery import ModuleSpec, PathFinder

_HERE = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
_PACKAGES = os.path.dirname(os.path.dirname(_HERE))  # noqa: PTH120


class _Finder:
    """It comes first, so that another release of regate in the agent's environment is not mixed with this one."""

    @staticmethod
    def find_spec(name: str, *_: object) -> "ModuleSpec | None":
        if name == "regate":
            return ModuleSpec(name, None, is_package=True)
        return PathFinder.find_spec(name, [_PACKAGES]) if name.rpartition(".")[0] == "regate" else None


if __name__ in ("__main__", "__mp_main__"):  # the second in a process that the agent starts with multiprocessing
    sys.meta_path.insert(0, _Finder)
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != os.path.realpath(_HERE)]

if __name__ == "__main__":
    from regate.collector.worker.host import main

    main(*map(int, sys.argv[1:]))
