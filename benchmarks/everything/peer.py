"""Run one peer. Usage: NAME [ARGUMENT], in a folder beside the inputs."""

import sys
import warnings

from peers import heat, models, seascape, tables

warnings.simplefilter("ignore")
name, *arguments = sys.argv[1:]
(vars(heat) | vars(models) | vars(seascape) | vars(tables))[name](*arguments)
