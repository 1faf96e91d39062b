"""Prints pip constraints that hold each dependency to the lower bound in pyproject.toml."""

import re
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
extras = project["optional-dependencies"]
for requirement in [*project["dependencies"], *extras["tensorflow"], *extras["aws"]]:
    if ">=" not in requirement:
        continue
    name, version = re.split(r">=|,", requirement)[:2]
    print(f"{name}=={version}")
