"""Notebooks, R Markdown and Quarto, which hold both prose and code."""

import json
import re
from typing import NamedTuple

NOTEBOOKS = (".ipynb", ".rmd", ".qmd")
_CHUNK = re.compile(r"^[ \t]*(`{3,})[ \t]*\{(\w+).*?\n(.*?)^[ \t]*\1[ \t\r]*$", re.M | re.S)
_FRONT_MATTER = re.compile(r"\A---\s*\n.*?\n---\s*\n", re.S)
_MAGIC = re.compile(r"^[ \t]*[%!].*$", re.M)


class Notebook(NamedTuple):
    """Its cells of each kind, end to end. Outputs are no part of it."""

    prose: str
    code: str
    language: str


def read_notebook(text: str, suffix: str) -> Notebook:
    if suffix != ".ipynb":
        chunks = _CHUNK.findall(text)
        prose = _FRONT_MATTER.sub("", _CHUNK.sub("", text))
        language = chunks[0][1].lower() if chunks else "r"
        return Notebook(prose, "\n".join(code for _, _, code in chunks), language)
    notebook = json.loads(text)
    about = notebook.get("metadata", {})
    named = about.get("language_info", {}).get("name") or about.get("kernelspec", {}).get(
        "language"
    )
    prose, code = (
        "\n\n".join("".join(one["source"]) for one in notebook["cells"] if one["cell_type"] == kind)
        for kind in ("markdown", "code")
    )
    language = (named or "python").lower()
    return Notebook(prose, _MAGIC.sub("", code) if language == "python" else code, language)
