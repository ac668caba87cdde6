"""Ways in which editors and other systems save a text file whose lines start with hex."""

import re

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "blanks": lambda text: ("\n " + text.replace("\n", " \t\n\n  ").replace(" ", "  ")).encode(),
    "upper": lambda text: re.sub(r"(?m)^\w+", lambda hex: hex[0].upper(), text).encode(),
    "unended": lambda text: text.rstrip().encode(),
}
