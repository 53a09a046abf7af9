"""Secrets that are known by their prefix, or by the name or the flag beside them, however short they are."""

import re
from collections.abc import Iterator

from gpuwhy.report.redaction.rules import ASSIGNED, QUOTE, Private, Rule, Rules, found
from gpuwhy.report.redaction.vocabulary import is_ordinary

_QUOTED = (
    r"""(?<=[^\\]")(?:[^"\\]|\\.){1,2000}(?=")|(?<=")[^"]{0,2000}?[^"\\](?=\\{0,7}")"""
    r"""|(?<=')[^']{0,2000}?[^'\\](?=\\{0,7}')"""
)
_BARE = r"""[^\s"'`\\&,;$<{\[(=|│-](?:[^\s"'`\\]{0,2000}[^\s"'`\\,;)}\]|│])?"""
_VALUE = rf"(?P<it>{_QUOTED}|{_BARE})"
_OF_A_KEY = (
    "api access secret private account auth app client license licence master shared signing encryption wandb hf"
)
_OF_A_TOKENIZER = """
    pad bos eos unk sep cls mask next per new image video start end stop first last special unexpected initializer
    placeholder
"""
# Each starts with its fixed letters and then looks behind, which is ten times as fast as the other way round.
_KEY = "key(?:{})(?:[_-]?id)?".format("|".join(f"(?<={of}key)|(?<={of}[_ -]key)" for of in _OF_A_KEY.split()))
_TOKEN = "token(?<!s/token)" + "".join(f"(?<!{of}[_ -]token)" for of in _OF_A_TOKENIZER.split())
_PASSWORD = r"pass(?:word|wd|phrase|code|(?<=requirepass)|(?<![a-z ]pass)(?<!ward_pass))|pw(?<![a-z]pw)d?"
_NAME = (
    rf"(?=[ptksca_PTKSCA])(?:(?i:{_PASSWORD}|{_TOKEN}|{_KEY}|secret|credentials?|auth(?<![a-z]auth)|cookie)"
    r"|_(?<=[A-Z]_)(?:KEY|PAT|DSN|WEBHOOK(?:_URL)?))"
)
_NAMED = ("pass", "pw", "token", "secret", "credential", "key", "auth", "cookie", "_pat", "_dsn", "_webhook")
_THEN = rf"(?:{QUOTE})?,? {{1,40}}(?:{QUOTE})?"  # the next word of a command, also where it is printed as a list
_VALUE_OF_A_PAIR = rf"(?i:value){ASSIGNED}{_VALUE}"

_RULES = Rules(
    # hf_AbC..., ghp_..., sk-..., AKIA..., a JSON web token
    Rule(
        ("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_"),
        r"\b(?P<it>(?:hf|gh[pousr]|npm)_(?=[a-z]{0,40}[A-Z0-9]|[a-z]{24})[A-Za-z0-9]{12,255})",
    ),
    Rule(
        ("_pat_", "glpat-", "sk-", "xox", "nvapi-", "pypi-", "wandb_v1", "aiza", "ya29."),
        r"\b(?P<it>(?:github_pat_|glpat-|sk-|xox[a-z]-|nvapi-|pypi-Ag|wandb_v1_|AIza|ya29\.)[\w-]{16,255})",
    ),
    Rule(("akia", "asia"), r"\b(?P<it>A[KS]IA[0-9A-Z]{16})"),
    Rule(("eyj",), r"(?<![\w-])(?P<it>eyJ[\w-]{8,1000}\.[\w-]{8,2000}\.[\w-]{0,1000})"),
    Rule(
        ("bearer", "authorization"),
        r"(?i)\b(?:bearer|authorization\W{1,8}(?:basic|token|apikey)) (?P<it>[\w.~+/=-]{8,2000})",
    ),
    # HF_TOKEN=..., "password": "...", os.environ["KEY"] = "...", --api-key ..., setdefault("KEY", "...")
    Rule(_NAMED, rf"(?:{_NAME})(?:: (?:str|Optional\[str\]))?{ASSIGNED}(?:\[{QUOTE})?{_VALUE}"),
    Rule(
        ("pass",),
        rf"(?i)^[\s-]{{0,40}}\w{{0,40}}?(?:{_PASSWORD}): (?P<it>\w[^\s:=,]{{0,60}}(?: [^\s:=,#]{{1,60}}){{1,8}})$",
    ),
    Rule(
        _NAMED, rf"(?<![\w-])(?:--?|setenv |ENV |config(?:ure)? set |set -x )[\w.-]{{0,40}}?(?:{_NAME}){_THEN}{_VALUE}"
    ),
    Rule(_NAMED, rf"\({QUOTE}[\w.-]{{0,40}}?(?:{_NAME}){QUOTE}, ?(?:default=)?{QUOTE}{_VALUE}"),
    # a row of a table, Megatron's dotted list, XML, .netrc, a sentence
    Rule(
        _NAMED,
        rf"(?:{_NAME})(?: {{0,80}}[|│┃] {{0,80}}| \.{{3,80}} | {{2,80}}|\t)(?:{QUOTE})?{_VALUE}(?= *$| *[|│┃'\"])",
    ),
    Rule(("</",), rf"(?:{_NAME})>(?P<it>[^\s<]{{1,500}})</"),
    Rule(
        ("password",),
        rf"(?i)(?:login \S{{1,64}} |^\s{{0,12}}(?=\S+ \S+$)|\b(?:modify|set|config) .{{0,80}}?(?=\S+ \S+$)"
        rf"|(?:with|using) (?=\S+ \S*[\d'\"]))password (?:{QUOTE})?{_VALUE}",
    ),
    Rule(
        ("word is", "token is", "secret is", "key is"),
        rf"(?i)\b(?:password|token|secret|api key) is(?:: {{0,3}}| (?=\S{{0,80}}\d|{QUOTE}))(?:{QUOTE})?{_VALUE}",
    ),
    # any other key, if its value is no word
    Rule(
        ("key",),
        rf"(?i)[_-]key(?:{ASSIGNED}|{_THEN})(?P<it>(?=[\w+/-]{{0,80}}\d)(?=\d{{0,80}}[a-z])[a-z0-9+/-]{{8,2000}})(?![\w.])",
    ),
    # curl -u me:secret, sshpass -p secret, docker login -p secret, mysql -psecret, auth=("me", "secret")
    Rule(
        ("curl",),
        rf"\bcurl\b.{{0,400}}?(?<![\w-])(?:-[a-zA-Z]{{0,6}}u|--(?:proxy-)?user)(?:{_THEN}|=)?(?P<it>[^\s\"':]{{0,80}}:[^\s\"']{{1,500}})",
    ),
    Rule(
        ("sshpass", "login", "mongo"),
        rf"\b(?:sshpass|login|mongo\w{{0,8}})\b[^|;&]{{0,200}}?(?<![\w-])-p{_THEN}{_VALUE}",
    ),
    Rule(
        ("mysql", "sshpass", "7z", "rar "),
        rf"\b(?:mysql\w{{0,8}}|sshpass|7z[az]?|(?:un)?rar) (?:[^|;&]{{0,200}}? )?-p(?:{QUOTE})?{_VALUE}",
    ),
    Rule(("lftp",), rf"\blftp\b.{{0,80}}? -u [^\s,]{{1,64}},{_VALUE}"),
    Rule(("redis-cli",), rf"\bredis-cli\b[^|;&]{{0,200}}? -a{_THEN}{_VALUE}"),
    Rule(("wandb",), rf"\bwandb login (?:--\S{{1,60}} ){{0,3}}(?=\S{{0,80}}\d){_VALUE}"),
    Rule(
        ("--password-stdin", "sudo -s"),
        rf"\becho (?:{QUOTE})?{_VALUE}(?:{QUOTE})? ?\| ?(?:sudo -S|.{{0,200}}--password-stdin)",
    ),
    Rule(("auth", "login("), rf"(?i)(?:auth=?|login)\({QUOTE}[^\s,]{{1,80}}, ?{QUOTE}{_VALUE}"),
    # https://me:se/cr@et@host, ?Signature=...
    Rule(("://",), r"://(?P<it>[^\s/@:]{0,200}:(?!\d{1,5}/)[^\s\"']{1,300}|[^\s/@]{1,500})@(?=[\w\[])"),
    Rule(("sig", "key="), r"(?i)[?&](?:[\w-]{0,20}signature|sig|key)=(?P<it>[^\s&\"']{8,2000})"),
    # Kubernetes: {"name": "DB_PASSWORD", "value": "..."}
    Rule(("value",), rf"(?:{_NAME})(?:{QUOTE})?,? {{0,80}}(?:{QUOTE})?{_VALUE_OF_A_PAIR}"),
)
_PAIR_ON_TWO_LINES = re.compile(rf"(?:{_NAME})(?:{QUOTE})?,? {{0,9}}\n[^\n]{{0,120}}?\b{_VALUE_OF_A_PAIR}")
# Source code passes a secret on by its name, and tokenizers have tokens too.
_NO_SECRET = re.compile(
    r"(?:self|args|opts?|cfg|conf|config|settings|os|process|kwargs|userdata|getpass|\w{0,20}secrets)[.\[(].*"
    r"|(?i:[a-z_]{0,30}_)?(?:TOKEN|KEY|PASSWORD|token|key)|<.{1,40}>|\*{3}.*|\[[A-Z]{3,4}\]|\$(?:\{\w+\}?|[A-Z][A-Z\d_]+|[a-z_]+)|\{\w+\}|\s+"
    r"|(?:~|\.{1,2})?(?:/[\w.-]{1,40}){2,20}/?(?<![A-Z0-9])|\d{1,3}(?:\.\d+)?(?:m?s|%)?"
)
_SHELLS_FOLDER = re.compile(r"(?<!\w)PWD\W{1,8}$")
_NEXT_PARAMETER = re.compile(r"[&;,][\w-]{1,40}=|&quot")


def find(line: str) -> Iterator[Private]:
    for match in _RULES.matches(line):
        if _gives_one_away(match):
            start, end = match.span("it")
            following = _NEXT_PARAMETER.search(line, start, end)
            yield Private("token", start, following.start() if following else end)


def find_across_lines(text: str) -> Iterator[Private]:
    if "value" in text.lower():
        yield from (found("token", match) for match in _PAIR_ON_TWO_LINES.finditer(text) if _gives_one_away(match))


def is_a_secret(variable: str, value: str) -> bool:
    return bool(re.search(f"(?:{_NAME})$", variable)) and not _is_no_secret(f"{variable}=", value)


def _is_no_secret(before: str, value: str) -> bool:
    is_the_shells_folder = value.startswith("/") and _SHELLS_FOLDER.search(before)
    return bool(is_the_shells_folder or _NO_SECRET.fullmatch(value))


def _gives_one_away(match: re.Match[str]) -> bool:
    value, line = match["it"], match.string
    before = line[max(match.start("it") - 40, 0) : match.start("it")]
    onwards = line[match.start("it") : match.start("it") + 160]
    is_passed_on = before.endswith(f"{value}=") and line.startswith((",", ")"), match.end("it"))
    is_a_count = value.isdigit() and len(value) < 7 and "pass" not in match[0].lower()
    is_a_call = re.match(r"""[a-z_][\w.]{0,60}\((?:["']|[\w., ]{0,80}\)(?!\w))""", onwards)
    sentence = re.match(r"([A-Za-z]+) [a-zA-Z]", onwards) if before.endswith(": ") else None
    if is_a_call or (sentence and is_ordinary(sentence[1])):
        return False
    return not (is_passed_on or is_a_count or _is_no_secret(before, value))
