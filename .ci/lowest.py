"""Prints pip constraints that hold each dependency to the lower bound in pyproject.toml."""

import re
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
for requirement in [*project["dependencies"], *project["optional-dependencies"]["tensorflow"]]:
    name, version = re.split(r">=|,", requirement)[:2]
    print(f"{name}=={version}")
