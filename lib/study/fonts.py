"""Finding installed fonts for a figure's text, as matplotlib's own has no Chinese, Hindi or Thai."""

from contextlib import suppress

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text


def lend_fonts(canvas: Figure) -> tuple[bool, bool]:
    """Whether any character needs another font, and whether some has none on this machine."""
    texts = canvas.findobj(Text)
    lacking = {ord(letter) for text in texts for letter in text.get_text() if not letter.isascii()}
    lacking -= font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap().keys()
    if not lacking:
        return False, False
    families = ["DejaVu Sans"]
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(RuntimeError, OSError, NotImplementedError):  # such as a font of pictures
            if has := lacking.intersection((font := font_manager.get_font(path)).get_charmap()):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                lacking -= has
    for text in texts:
        text.set_fontfamily([*families, "sans-serif"])
    return True, bool(lacking)
