"""Fallback fonts for characters that the figures' default font lacks."""

import unicodedata
import warnings
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

DEFAULT_FAMILY = "DejaVu Sans"
CJK_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "IDEOGRAPHIC", "FULLWIDTH")


def assign_fallback_fonts(figure: Figure) -> None:
    """Add installed fonts to the non-ASCII texts of `figure`, and warn of any missing font."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    characters = set(filter(str.isprintable, "".join(text.get_text() for text in texts)))
    families = {character: _find_font_family(character) for character in sorted(characters)}
    if fallback_families := sorted(set(families.values()) - {DEFAULT_FAMILY, ""}):
        for text in texts:
            text.set_fontfamily([DEFAULT_FAMILY, *fallback_families])
    for character, family in families.items():
        if not family:
            _warn_missing_font(_get_noto_family(character))


def _get_noto_family(character: str) -> str:
    script = unicodedata.name(character, "SYMBOLS").split()[0]
    if script.startswith(CJK_SCRIPTS):
        return "Noto Sans CJK"
    is_letter_or_mark = unicodedata.category(character)[0] in "LM"
    return f"Noto Sans {script.title() if is_letter_or_mark else 'Symbols'}"


@cache  # to warn only once per family
def _warn_missing_font(family: str) -> None:
    warnings.warn(
        "Some names show as boxes in the figures, as no installed font has their characters. "
        f"Install {family}, and then run `ogive plot`.",
        stacklevel=1,
    )


@cache
def _find_font_family(character: str) -> str:
    """Return an installed font family that has a glyph for `character`, or an empty string."""
    if ord(character) in _read_code_points(font_manager.findfont(DEFAULT_FAMILY)):
        return DEFAULT_FAMILY
    for path in _list_installed_fonts():
        if ord(character) in _read_code_points(path):
            font_manager.fontManager.addfont(path)  # matplotlib's font cache may predate it
            return FT2Font(path).family_name
    return ""


@cache
def _list_installed_fonts() -> list[str]:
    """Return the paths of the system's fonts, with regular sans-serif faces first."""
    paths = font_manager.findSystemFonts()
    return sorted(paths, key=lambda path: ("Sans" not in path, "Regular" not in path, path))


@cache
def _read_code_points(path: str) -> frozenset[int]:
    try:
        font = FT2Font(path)
    except OSError, RuntimeError:  # FreeType cannot read some system fonts
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
