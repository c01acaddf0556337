"""Python imports this at start-up. It switches the stand-in's values on as soon as torch has been imported.

Importing torch here would be too early: a command first sets the variables that torch reads as it loads.
"""

import os
import sys
from importlib.machinery import PathFinder


class AfterTorch:
    @classmethod
    def find_spec(cls, name, path, target=None):
        if name != "torch" or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_install(module):
            load(module)
            from tests.standin.shadow import install

            install()

        spec.loader.exec_module = load_and_install
        return spec


sys.meta_path.insert(0, AfterTorch)
