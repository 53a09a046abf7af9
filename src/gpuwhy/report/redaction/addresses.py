"""Network addresses, told from the versions that look like them."""

import ipaddress
import re
from collections.abc import Iterator

from gpuwhy.report.redaction.rules import Private

_IPV4 = re.compile(r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)")
_IPV6 = re.compile(
    r"(?i)(?:(?<![\w:])|(?<=[g-z]\d:))(?=[0-9a-f:]{0,10}\d)(?=[0-9a-f:]{0,30}[0-9a-f]{4})(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?![\w:]|\.\d)"
)
_MAC = re.compile(r"(?i)(?<![\w:])[0-9a-f]{2}(?::[0-9a-f]{2}){5}(?![\w:])")
_BEFORE_ADDRESS = re.compile(
    r"(?i)(?://|(?<!cudnn)(?<!cuda)(?<!tensorrt)@|(?:addr(?:ess)?|(?<![a-z])ip|host|inet|peer|node|server"
    r"|client|connect(?:ing|ed)? to|\b(?:eth|ib|en)\w{0,9})"
    r"\W{1,4})$"
)
_AFTER_ADDRESS = re.compile(r"\]?:\d|<\d|/\d{1,2}\b(?!\.)|['\"]?, \d{4,5}\)")
_LIBRARY = (
    r"cu(?:dnn|blas|fft|rand|solver|sparse|file|tensor|pti)|nvidia[-_]|nv(?:jpeg|comp|shmem)|npp|tensorrt|trt|opencv"
)
_BEFORE_VERSION = re.compile(
    rf"(?i)(?:(?:cuda|{_LIBRARY})[\w.-]{{0,30}}(?:[ |:=/@('\"]{{1,60}}v?|(?<=-))|version\b.{{0,30}}?|[=<>~!]=\s?)$"
)
_AFTER_VERSION = re.compile(r"[-+](?:microsoft|py|cp|cu|linux)")
_ABOUT_A_PACKAGE = re.compile(rf"(?i){_LIBRARY}|version|built with|compiled|linked")
_LARGEST_VERSION = (40, 40, 30)  # in its first three numbers; about one address in 300 is as small
_PRIVATE_NETWORK = 10  # and a major version of cuRAND and of TensorRT


def find(line: str, context: str = "") -> Iterator[Private]:
    """`context` is the rest of the row, for a table's cell."""
    for match in _IPV4.finditer(line):
        if _names_a_machine(match[0]) and not _is_version(match, context):
            yield Private("address", *match.span())
    if line.count(":") > 1:
        yield from (Private("address", *match.span()) for match in _MAC.finditer(line))
        yield from (Private("address", *match.span()) for match in _IPV6.finditer(line) if _names_a_machine(match[0]))


def _names_a_machine(text: str) -> bool:
    """A loopback address names none, and is often the very mistake."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


def _is_version(match: re.Match[str], context: str) -> bool:
    line, (start, end) = match.string, match.span()
    before, numbers = line[max(start - 100, 0) : start], [int(part) for part in match[0].split(".")]
    if numbers[0] > _LARGEST_VERSION[0] or _BEFORE_ADDRESS.search(before) or _AFTER_ADDRESS.match(line, end):
        return False
    if _BEFORE_VERSION.search(before) or _AFTER_VERSION.match(line, end):
        return True
    is_small = all(number <= most for number, most in zip(numbers, _LARGEST_VERSION, strict=False))
    return is_small and (numbers[0] != _PRIVATE_NETWORK or bool(_ABOUT_A_PACKAGE.search(f"{context} {before}")))
