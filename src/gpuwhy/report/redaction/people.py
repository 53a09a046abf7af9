"""User names and email addresses, where a line says what they are. `folders.py` finds the names in paths."""

from collections.abc import Iterator

from gpuwhy.report.redaction.rules import ALONE, ASSIGNED, QUOTE, Private, Rule, Rules, found

AFTER_A_PROMPTS_HOST = r"(?::|\s[^\s\]]{1,80}\]|\s?[~$#]|\s?% |\s\S{1,80} [$%#] )"
NO_HOST = r"(?!sha256|\d{1,9}(?:\.\d{1,9})?(?![\w.]))"  # an image's digest, pass@10, mAP@0.5
_USER = r"(?P<it>(?!\d{1,6}\b)\w(?:[\w.-]{0,62}\w)?)"
_EMAIL = (
    rf"{ALONE}(?P<it>[\w.+-]{{1,64}}@[A-Za-z][\w-]{{0,62}}(?:\.[\w-]{{1,63}}){{0,6}}\.[a-z]{{2,12}})\b(?![:/(]|\.\w)"
)
_LABEL = r"(?<![a-z])(?<!TERM_)(?:user(?:[_ ]?name|id)?|logname|owner|login|account|uid|groupid)"
_NOT_A_CHAT = r"(?!(?-i:[A-Z][a-z]{0,20}),? [a-z])(?!\w{1,40}(?:\[|\(\D)|(?:self|args|os|cfg|config)\.)"

_EMAILS = Rules(Rule(("@",), _EMAIL), Rule(("%40",), _EMAIL.replace("@", "%40")))
_ANSWERS = Rules(
    Rule(("whoami",), rf"(?m)\bwhoami\n{_USER}$"),
)
_RULES = Rules(
    # alice@box:~$, ssh alice@box, USER=alice, "owner": "alice", --user alice, (python, user alice)
    Rule(("@",), rf"{ALONE}{_USER}@{NO_HOST}[A-Za-z0-9][\w.-]{{0,120}}{AFTER_A_PROMPTS_HOST}"),
    Rule(("ssh", "sftp"), rf"\b(?:ssh|sftp) (?:-\w(?: \S{{1,80}})? ){{0,4}}{_USER}@"),
    Rule(
        ("user", "logname", "owner", "login", "account", "uid", "groupid"),
        rf"(?i){_LABEL}{ASSIGNED}{_NOT_A_CHAT}{_USER}",
    ),
    Rule(("--user",), rf"(?<!install )--user(?:name)? (?!-){_USER}(?![\w=<>/])"),
    Rule(
        ("user", "owned by", "logged in", "logging in"),
        rf"(?:[,(] ?user(?= [\w.-]{{1,64}}[,)])|(?i:owned by(?: user)?|(?:of|by|for|as) user"
        rf"|logg(?:ed|ing) in(?:to)? (?:.{{1,40}} )?as:?)) (?:{QUOTE})?{_USER}",
    ),
    Rule(("user",), rf"(?i)\buser (?:name )?(?:<|{QUOTE}){_USER}(?:>|{QUOTE})"),  # LSF, and databases
    Rule(
        ("id=", "groups="),
        rf"(?:\b(?:[ug]id|groups)=|\),)\d{{1,10}}\((?!(?:video|render|docker|sudo|users)\)){_USER}\)",
    ),
    Rule(("user/group",), rf"User/Group: (?:[\w.-]{{1,64}}/)?{_USER}"),  # seff
    Rule(("user/group",), rf"User/Group: {_USER}"),
    Rule((" by ",), rf"\b(?:started|submitted|launched) by {_USER} on "),
    Rule(
        ("login", "mysql", "lftp", "squeue", "sacct", "qstat"),
        rf"\b(?:login|mysql|lftp|squeue|sacct|qstat)\b.{{0,80}}? -u {_USER}",
    ),
    Rule(("psql",), rf"\bpsql\b.{{0,80}}? -U {_USER}"),
    Rule(("login",), rf"(?:machine \S{{1,120}} |^\s{{1,12}}(?=\S+ \S+$))login {_USER}"),  # .netrc
    Rule(
        ("/dev/nvidia",),
        rf"(?:^\S{{1,20}} {{1,12}}\d{{1,8}} {{1,12}}|^/dev/nvidia\S{{1,12}}: {{1,20}}){_USER} (?=.*\bCHR\b| *\d+ [.F])",
    ),  # lsof, fuser
    Rule(("rw", "r-"), rf"(?<!\S)[dlcb-](?:[r-][w-][xsStT-]){{3}}[.+@]? {{1,9}}\d{{1,6}} {{1,9}}{_USER} "),  # ls -l
    Rule(
        (" r ", " pd ", " cg "),
        rf"^\s{{0,20}}[\d_]{{2,20}} +\S{{1,40}} +\S{{1,80}} +{_USER} +(?:R|PD|CG) +[\d:-]{{4,12}} ",
    ),  # squeue
    Rule(("m)",), rf"(?<!\S){_USER}(?::[\w.-]{{1,60}})?(?:/\d{{1,8}})?\(\d{{1,6}}M\)"),  # gpustat
    Rule(("login(", "auth"), rf"(?i)(?:login|auth=?)\({QUOTE}{_USER}{QUOTE}, ?{QUOTE}"),
    Rule(("author",), r"\bAuthor: {1,9}(?P<it>[^<>\s][^<>]{1,60}?) <"),  # git log
    # Weights & Biases: logged in as: alice (team), WANDB_ENTITY=team, wandb.init(entity="team"), wandb.ai/team
    Rule(("logged in",), rf"(?i)logged in as:? [\w.-]{{1,64}} \({_USER}\)"),
    Rule(("entity",), rf"""(?i)(?:wandb[_.-]entity(?:{ASSIGNED}| )|wandb\b.{{0,200}}?\bentity ?[=:] ?["']){_USER}"""),
    Rule(
        ("wandb.ai/", "comet.com/"),
        rf"(?<!\w\.)(?:wandb\.ai|(?:www\.)?comet\.com)/(?!site|authorize|settings|docs){_USER}",
    ),
    # folders that programs name after the user
    Rule(("torchinductor_", "pytest-of-", "hsperfdata_"), rf"(?:torchinductor_|pytest-of-|hsperfdata_){_USER}"),
)


def find_across_lines(text: str) -> Iterator[Private]:
    yield from (found("user", match) for match in _ANSWERS.matches(text))


def find(line: str) -> Iterator[Private]:
    yield from (found("email", match) for match in _EMAILS.matches(line))
    yield from (found("user", match) for match in _RULES.matches(line))
