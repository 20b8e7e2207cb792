"""The text of a document, and a picture made fit to send. Each library is loaded when first needed."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterator
from urllib.parse import urljoin

from chatagents.domain.files import UnreadableError, extension
from chatagents.media.protocol import Page

LONGEST_TEXT, LONGEST_PAGE = 200_000, 2_000_000
MOST_PIXELS = 110_000_000
LONGEST_SIDE = 1568
NARROWEST = 600
TALLEST = 7900
_KINDS = "I can read PDF, Word (.docx), Excel, CSV, Markdown and text files"
_NOT_UNICODE = "it is not saved as UTF-8, so I could get its letters wrong. Save it as “CSV UTF-8” or UTF-8 text"
_CLUTTER = "title, script, style, noscript, template, svg, iframe, nav, footer, [hidden], [aria-hidden=true]"
_OFFICE_LOCKED = b"\xd0\xcf\x11\xe0"


def text_of(name: str, data: bytes, page: Page | None = None) -> str:
    kind, longest = extension(name), LONGEST_PAGE if page else LONGEST_TEXT
    if kind in ("docx", "xlsx", "xlsm") and data.startswith(_OFFICE_LOCKED):
        raise UnreadableError("it has a password, or is in an old format. Save it again without one")
    if kind == "pdf" or data.startswith(b"%PDF-"):
        pieces = _pdf(data)
    elif kind == "docx":
        pieces = _readable("".join(_word(data)).encode(), Page(charset="utf-8")) if page else _word(data)
    elif page and kind in ("html", "htm"):
        pieces = _readable(data, page)
    elif kind in ("xlsx", "xlsm", "xlsb", "xls", "ods"):
        pieces = _workbook(data)
    else:
        pieces = _plain(data, page.charset if page else None)
    kept, length = [], 0
    for piece in pieces:
        kept.append(piece.replace("\r\n", "\n").replace("\r", "\n"))
        if (length := length + len(kept[-1])) > longest:
            raise UnreadableError(f"it has more than {longest:,} characters. Send just the part that matters")
    if not (text := "".join(kept).strip()):
        raise UnreadableError("it has no text. If it is a scan, send its pages as photos")
    return text


def _pdf(data: bytes) -> Iterator[str]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise UnreadableError("it has a password. Send a copy without one") from None
        raise
    without_text: list[int] = []
    for number, page in enumerate(document, 1):
        if text := page.get_textpage().get_text_bounded().strip():
            yield f"[Page {number}]\n{text}\n\n"
        else:
            without_text.append(number)
    if 0 < len(without_text) < len(document):
        yield f"[These pages have no text and may be pictures: {', '.join(map(str, without_text))}]"


def _word(data: bytes) -> Iterator[str]:
    import mammoth

    # HTML keeps tables, lists and footnotes, which the library's plain text loses.
    html = mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda image: []).value
    yield html.replace("</p><p>", "</p>\n<p>").replace("</tr>", "</tr>\n")


def _readable(html: bytes, page: Page) -> Iterator[str]:
    """A web page's title and main text, as Markdown."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    soup = BeautifulSoup(html, "lxml", from_encoding=page.charset)
    title = " ".join(soup.title.get_text().split()) if soup.title else ""
    for clutter in soup.select(_CLUTTER):
        clutter.decompose()
    for link in soup.select("a[href]"):
        with contextlib.suppress(ValueError):
            link["href"] = urljoin(page.address, str(link["href"]))
    converter = MarkdownConverter(
        heading_style="ATX",
        strip=["img"],
        escape_underscores=False,
        escape_asterisks=False,
        table_infer_header=True,
        sup_symbol="<sup>",
        sub_symbol="<sub>",
    )
    text = converter.convert_soup(soup.select_one("main, [role=main]") or soup)
    yield re.sub(r"\n{3,}", "\n\n", f"# {title}\n\n{text}" if title else text)


def _workbook(data: bytes) -> Iterator[str]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for sheet in workbook.sheets_metadata:
        if sheet.visible != SheetVisibleEnum.Visible:  # The sender may not know that it is there.
            continue
        heading = f"\n[Sheet {sheet.name}]\n"
        for row in workbook.get_sheet_by_name(sheet.name).to_python():
            if any(cell != "" for cell in row):
                # Fifteen digits are what a spreadsheet shows: 0.3, not 0.30000000000000004.
                csv.writer(line := io.StringIO()).writerow(
                    f"{cell:.15g}" if isinstance(cell, float) else cell for cell in row
                )
                yield heading + line.getvalue()
                heading = ""


def _plain(data: bytes, charset: str | None) -> Iterator[str]:
    """Unicode, unless a server says. Older encodings cannot be told apart: "Sète" in one is "Sčte" in the next."""
    try:
        text = data.decode(charset or json.detect_encoding(data))
    except UnicodeDecodeError:
        raise UnreadableError(_KINDS if b"\0" in data else _NOT_UNICODE) from None
    if "\0\0" in text:
        raise UnreadableError(_KINDS)
    yield text


def jpeg_of(data: bytes) -> bytes:
    """Upright, no larger than models read, and without the place and time at which it was taken."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    Image.MAX_IMAGE_PIXELS = None
    try:
        picture = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"))
    except UnidentifiedImageError:
        raise UnreadableError("it is damaged, or not JPEG, PNG, WebP or GIF. Send it again in one of those") from None
    if picture.width * picture.height > MOST_PIXELS:
        raise UnreadableError(f"it has more than {MOST_PIXELS // 10**6} megapixels. Send a smaller one")
    # A long screenshot stays wide enough to read.
    side = min(max(LONGEST_SIDE, NARROWEST * max(picture.size) // min(picture.size)), TALLEST)
    picture.thumbnail((side, side))
    upright = ImageOps.exif_transpose(picture).convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    on_white.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()
