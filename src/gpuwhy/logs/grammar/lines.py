"""What a line with no special shape calls itself: an error, a warning, or only a quotation of one."""

from gpuwhy.knowledge.error_words import OPERAND, SAMPLE_FIELDS
from gpuwhy.logs.passage import Passage
from gpuwhy.logs.signature import compiled
from gpuwhy.model.event_types import Form

# A line without one of these, and without a logger's level, reports no trouble.
TROUBLE_WORDS = (
    "error", "fatal", "fail", "warn", "critical", "exception", "cannot", "can't", "can not", "could not", "couldn't",
    "unable to", "not found", "no such", "invalid", "illegal", "out of memory", "denied", "refused", "timed out",
    "timing out", "not supported", "unsupported", "insufficient", "not enough", "abort", "mismatch", "not available",
    "unavailable", "[cuda][", "[cublaslt]", "e! ", "w! ", "[e] ", "[w] ",
)  # fmt: skip
_SIDE_LOG = r".{0,60}\[(?:CUDA\]\[[EW]|cublasLt)\]|[eEwW]! "  # every failed call; libraries recover from most
_LEVEL = (
    r"(?<![\w/.=])(?<![a-zA-Z-]-)(DEBUG|INFO|WARN|ERROR|CRITICAL|FATAL)(?:ING)?(?![\w=])"
    r"|(?:[\[<] ?|\blevel[=\": ]{1,4})(?i:(debug|info|warn|error|critical|fatal)(?:ing)?\b|([diwef])(?:\]|:onnx))"
    r"|\d: ([IWEF]) \S+:\d+\]|(?<![\w-])(?:[A-Z]\w{0,30})?([Ww]arning)(?: ?#?[\w-]{0,12})?[:!]"
)
_ERROR = (
    r"(?:[*#!=]+ ?|\[[^\]]{0,80}\]:? ?|\S{1,200}: ){0,3}"  # a program's name, a place in its source, a tag
    r"(?:(?:Error|ERROR|Fatal|Exception)\b(?! ?(?:rate|Rate|bar|[Aa]nalysis|=|\(|\|))"
    r"|(?:[\w-]+ ){0,3}(?i:error|fatal) ?[:!])"
    r"(?!:? ?\[?-?\d*\.\d|:? ?0\b|:? ?None)"  # a metric
)
_SYSTEM_ERROR = (  # as perror and its like print one
    r"\[(?:Errno|WinError) \d|[\w./-]+: .*(?:No such file or directory|Permission denied|not found)$"
    r"|\W{0,6}Exception (?:Message|Type)"
)
_NOT_TROUBLE = (
    r"(?i)[{\[(]['\"]|[\w.-]+ ?[=:] ?\S*$|raise |(?:python3?|torchrun) \S|--?\w|[-+] (?!Device)|\$ |wandb: "
    r"|.*(?:(?<![\w.-])(?:no|0|zero|without) (?:\w+ )?(?:errors?|fail)"
    r"|(?:errors?|fail\w*)\W{1,4}(?:0\b|none|false|-?\d*\.\d))"
)
_ALL_IS_WELL = (
    r".*(?:SUMMARY: 0 errors|: no error$|::\S.* (?:PASSED|XFAIL)\b)|XFAIL |except |=+ \d+ passed|[\w ]+: 0$"
    r"|(?:Test|Train) Error:$"  # the heading of a metric, as PyTorch's tutorial prints it
)
_GOES_ON = (
    r"(?i)\b(?:skipp(?:ed|ing)|retry(?:ing)?|ignor(?:ed|ing)|caught(?! collective| signal)|fall(?:ing|s)? ?back"
    r"|continuing|disabling)\b"
    r"|\b(?:will use|using) .{0,40}instead"
)
_SENTENCE = (
    r"\b(?:I|I'm|I've|[Mm]aybe|[Pp]erhaps|[Pp]robably|[Ii]t's|[Tt]urn(?:ed|s) out|[Ll]ooks like|[Ss]ounds like|think"
    r"|[Dd]id you|[Cc]ould (?:it )?be)\b[^:]{0,80}$"
)
_ADVICE = r"\b(?:[Ii]f|[Ww]hen|[Ii]n case) you \w+\b[^.]{0,80}$"
_CODE = (
    r"""(?:\braise \w+|warnings\.warn|print|logg\w+\.\w+|\bif|\bassert .{0,80},) ?\(? ?f?["'][^"']{0,100}$"""
    r"|\.py::test_|\b(?:e?grep|rg|echo) |^#\w* |^\++ |^raise |\braise \w+\($"
    r"|^\d+ \| |db[)>] \*\*\* |(?:^|now at )(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,12} [A-Za-z]"  # gcc, pdb, git
    rf"""|(?:{OPERAND}|(?i:{"|".join(SAMPLE_FIELDS)})s?["']?[:=] ?["'])[^'"]*$|^(?!\w*err)\w+[:=] ?\[["'][^\]]*$"""
    r"|\bha(?:s|ve) not $"
)
_TALKED_ABOUT = r"[\"'`]? ?(?:is ?(?:usually|often|typically|caused)|usually|means ?that|happens ?when)"
_BY_LEVEL: dict[str, Form] = {
    "F": "uncaught",
    "E": "error",
    "W": "warning",
    "I": "warning",
    "D": "warning",
    "C": "error",
}


def level_of(passage: Passage, piece: int) -> str | None:
    """The first letter of the level that a line's prefix, or its first words, give it."""
    prefixed, text = passage.origin(piece).level, passage.texts[piece]
    if prefixed:
        return prefixed
    stated = compiled(_LEVEL).search(text, 0, 260)
    if (
        stated is None
        or (stated.start() > 100 and not stated[5])
        or compiled(r"Error: ").search(text, 0, stated.start())
    ):
        return None
    return stated[stated.lastindex or 0][0].upper()


def is_side_log(text: str) -> bool:
    return bool(compiled(_SIDE_LOG).match(text))


def form_of(passage: Passage, piece: int) -> Form | None:
    """For a line that holds one of the trouble words, or has a level."""
    text = passage.line_text(piece)
    if is_side_log(text):
        return "aside"
    if compiled(_ALL_IS_WELL).match(text, 0, 400):
        return None
    level = level_of(passage, piece)
    form = _BY_LEVEL.get(level or "")
    if form is None and (compiled(_ERROR).match(text, 0, 400) or compiled(_SYSTEM_ERROR).match(text, 0, 400)):
        form = "error"
    elif form is None and not compiled(_NOT_TROUBLE).match(text, 0, 400):
        form = "complaint"
    return "warning" if form in ("error", "complaint") and goes_on(text) else form


def goes_on(text: str) -> bool:
    return bool(compiled(_GOES_ON).search(text, 0, 400))


def is_quoted(passage: Passage, start: int, end: int) -> bool:
    """In somebody's sentence, in advice or in source code, and not reported by a program."""
    if compiled(_TALKED_ABOUT).match(passage.flat, end, end + 30):
        return True
    lead = passage.flat[max(passage.line_start(start), start - 110) : start]
    if len(lead) < 2:
        return False
    in_error = compiled(r"(?:Error|Exception): ").search(lead)
    if in_error:
        return bool(compiled(_CODE).search(lead) or compiled(_ADVICE).search(lead, 0, in_error.start()))
    return bool(compiled(f"{_SENTENCE}|{_ADVICE}|{_CODE}").search(lead))
