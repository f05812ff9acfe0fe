"""MkDocs hooks: run the vignettes into pages, and use the README as home.

The README's figure, images/selection.png, is a copy of the built site's vignettes/selection-1.png.
"""

import contextlib
import inspect
import io
import re
import warnings
from pathlib import Path

import jupytext
import matplotlib
import matplotlib.pyplot as plt
from mkdocs.structure.files import File

import lmsel

ROOT = Path(__file__).resolve().parent.parent


def on_files(files, config):
    """Add a page and its figures for each vignette. Nothing is written into the sources."""
    matplotlib.use("Agg")
    for script in sorted((ROOT / "vignettes").glob("*.py")):
        for name, content in render(script).items():
            files.append(File.generated(config, f"vignettes/{name}", content=content))
    return files


def on_page_markdown(markdown, page, **_):
    """Fill the home page from the README, and find where each public name is defined."""
    if page.file.src_uri == "index.md":
        readme = (ROOT / "README.md").read_text(encoding="utf-8")
        return re.sub(r"\[([^][]*)\]\(([^)]+)\)", link_within_site, readme)
    return re.sub(r"^::: (\w+)$", lambda match: f"::: {home_of(match[1])}", markdown, flags=re.M)


def link_within_site(link):
    """Point a README link at the site. One to a file that has no page is left as its text."""
    text, target = link.groups()
    if target.startswith("docs/"):
        return f"[{text}]({target.removeprefix('docs/')})"
    if target.startswith("vignettes"):
        page = Path(target).stem if target.endswith(".py") else "tour"
        return f"[{text}](vignettes/{page}.md)"
    return text if (ROOT / target.partition("#")[0]).exists() and target[0] != "#" else link[0]


def home_of(name):
    """Give the dotted path of a public name's definition."""
    public = getattr(lmsel, name)
    return public.__name__ if inspect.ismodule(public) else f"{public.__module__}.{name}"


def render(script):
    """Give a vignette's page and figures, by file name."""
    parts, files, namespace = [], {}, {"__name__": "__main__"}
    for cell in jupytext.read(script, fmt="py:percent").cells:
        if cell.cell_type == "markdown":
            parts.append(cell.source)
        elif cell.source != "plt.show()":
            parts.append(f"```python\n{cell.source}\n```")
            if printed := run_cell(cell.source, script, namespace):
                parts.append(f"```{{.text .output}}\n{printed}\n```")
            for number in plt.get_fignums():
                name = f"{script.stem}-{len(files) + 1}.png"
                plt.figure(number).savefig(image := io.BytesIO(), dpi=130)
                files[name] = image.getvalue()
                parts.append(f"![The figure that the code above draws]({name})")
            plt.close("all")
    parts.append(f"This page is `vignettes/{script.name}`. Run it, or open it with Jupytext.")
    return files | {f"{script.stem}.md": "\n\n".join(parts)}


def run_cell(source, script, namespace):
    """Give what a cell warns and prints."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", lmsel.LmselWarning)
        exec(compile(source, script, "exec"), namespace)
    lines = [f"{each.category.__name__}: {each.message}\n" for each in caught]
    return "".join([*lines, printed.getvalue()]).strip("\n")
