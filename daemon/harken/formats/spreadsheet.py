"""Keep a spreadsheet from running users' text as a formula."""


def text_cell(text: str, *, prefix: str = "'") -> str:
    """`text`, behind `prefix` if it starts like a formula. The prefix `./` keeps a path usable."""
    bare = text.lstrip(' \t\r\n"')
    is_formula = len(bare) > 1 and bare[0] in "=+-@"
    return prefix + text if is_formula else text
