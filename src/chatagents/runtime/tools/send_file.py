"""Lets an agent hand over what it wrote as a file."""

import csv
import io
import re

from chatagents.domain.files import extension
from chatagents.runtime.tools.tool import TEXT, Tool, ToolError, Use, takes

# Kinds that do nothing when opened. A web page or a script could act on a tap.
_KINDS = ("txt", "md", "csv", "tsv", "json", "yaml", "yml", "toml", "ics", "sql", "log", "diff")
_FORMULA = re.compile(r"[=@]|[+-](?![\d.,() /-]+([eE][+-]?\d+)?%?$|$)")


async def _send_file(use: Use) -> str:
    if extension(use.arguments["name"].strip(" .")) in ("pdf", "docx", "doc", "xlsx", "xls", "png", "jpg", "zip"):
        raise ToolError("Only text can be sent. Use .csv for a table and .md or .txt for a document.")
    name, text = safe_to_open(use.arguments["name"], use.arguments["content"])
    use.stage.send_file(use.run, name, text)
    return f"Sent as {name}."


def safe_to_open(path: str, text: str) -> tuple[str, str]:
    name = re.sub(r"[^\w .()-]", "_", re.split(r"[/\\]", path)[-1])[-100:].strip(" .")
    name = name if extension(name) in _KINDS else f"{name or 'file'}.txt"
    return name, for_spreadsheets(text) if extension(name) in ("csv", "tsv") else text


def for_spreadsheets(table: str) -> str:
    """They run a cell that starts like a formula, and need a mark to read UTF-8."""
    table = table.lstrip("\ufeff")
    separator = max(",;\t", key=table.partition("\n")[0].count)
    # With a semicolon or a tab as its separator, a spreadsheet would start a cell after one.
    rows = (
        [re.sub(r"(?<=[;\t])=", "'=", f"'{cell}" if _FORMULA.match(cell.strip()) else cell) for cell in row]
        for row in csv.reader(io.StringIO(table, newline=""), delimiter=separator)
    )
    csv.writer(safe := io.StringIO(), delimiter=separator).writerows(rows)
    return f"\ufeff{safe.getvalue()}"


SEND_FILE = Tool(
    "send_file",
    "Send the person a text file that you write, such as .csv, .md or .txt.",
    takes(name=TEXT, content=TEXT),
    _send_file,
)
