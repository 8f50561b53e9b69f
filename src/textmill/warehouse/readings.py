"""The ways in which a column of text can be read as numbers or dates."""

from dataclasses import dataclass

from textmill.warehouse.queries import literal


@dataclass(frozen=True)
class Reading:
    kind: str
    """As `types:` names it."""
    type: str
    pattern: str
    """What a value must look like, so that reading it loses nothing."""
    conversion: str = "{}"
    option: tuple[str, str] | None = None
    """The source option, and its value, that chooses it over its rival."""
    on_request: bool = False
    """Used only where `types:` asks for its kind."""

    def convert(self, column: str) -> str:
        return f"try_cast({self.conversion.replace('{}', f'trim({column})')} as {self.type})"

    def fits(self, column: str) -> str:
        looks_right = f"regexp_full_match(trim({column}), {literal(self.pattern)})"
        return f"{looks_right} and {self.convert(column)} is not null"


def _number(decimal: str, thousands: str) -> Reading:
    marks = f"[{thousands}\u00a0\u202f]"
    whole = rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}({marks}\d{{3}}){{1,4}})"
    pattern = rf"[-\x{{2212}}]?{whole}([{decimal}]\d{{1,20}})?([eE][+-]\d{{1,2}})?"
    conversion = f"translate({{}}, '{decimal}\u2212{thousands}\u00a0\u202f', '.-')"
    return Reading("number", "DOUBLE", pattern, conversion, ("decimal", decimal))


_ISO_DAY = r"\d{4}-\d\d-\d\d"
_ISO_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_TIME = r" \d\d?:\d\d(:\d\d)?( [AaPp][Mm])?"
_TIME_FORMATS = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_PLAIN_DAYS = (
    r"\d{4}/\d\d?/\d\d?|\d\d?\.\d\d?\.\d{4}|\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4}"
)
_PLAIN_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)


def _spelled_dates(order: str | None) -> dict[str, Reading]:
    """Dates as people write them, and with `order` also those such as 03/04/2026."""
    days, formats = f"{_ISO_DAY}|{_PLAIN_DAYS}", list(_PLAIN_FORMATS)
    if order:
        first, second = ("%d", "%m") if order == "dmy" else ("%m", "%d")
        days += r"|\d\d?/\d\d?/(\d\d|\d{4})|\d\d?-\d\d?-\d{4}"
        formats = [f"{first}/{second}/%y", f"{first}/{second}/%Y", *formats]
        formats.insert(2, f"{first}-{second}-%Y")

    def parse(times: tuple[str, ...]) -> str:
        listed = ", ".join(literal(day + time) for day in formats for time in times)
        year_first = "regexp_matches({}, '^\\d{4}[-/]')"
        # DuckDB 1.0 cannot read a view that has `if`.
        other = f"try_strptime({{}}, [{listed}])"
        return f"case when {year_first} then try_cast({{}} as timestamp) else {other} end"

    option = ("dates", order) if order else None
    name = order or "spelled"
    return {
        f"{name} date": Reading("date", "DATE", days, parse(("",)), option),
        f"{name} timestamp": Reading(
            "timestamp", "TIMESTAMP", f"({days})({_TIME})?", parse(("", *_TIME_FORMATS)), option
        ),
    }


READINGS = {
    "integer": Reading("integer", "BIGINT", r"0|-?[1-9]\d{0,18}"),
    "decimal point": _number(".", ","),
    "decimal comma": _number(",", "."),
    "date": Reading("date", "DATE", _ISO_DAY),
    "timestamp": Reading("timestamp", "TIMESTAMP", rf"{_ISO_DAY}({_ISO_TIME})?"),
    "zoned timestamp": Reading(
        "timestamp", "TIMESTAMP WITH TIME ZONE", rf"{_ISO_DAY}{_ISO_TIME}(Z|[+-]\d\d(:?\d\d)?)"
    ),
    **_spelled_dates(None),
    **_spelled_dates("dmy"),
    **_spelled_dates("mdy"),
    "any integer": Reading("integer", "BIGINT", r"[+-]?\d+(\.0+)?", on_request=True),
    "any number": Reading(
        "number", "DOUBLE", r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", on_request=True
    ),
    "boolean": Reading("boolean", "BOOLEAN", "(?i)true|false|yes|no|t|f|1|0", on_request=True),
}
"""In order of preference. Manifests store these names."""


def type_of(read_as: str) -> str:
    """The DuckDB type of a reading. Any other name is a type already."""
    return READINGS[read_as].type if read_as in READINGS else read_as
