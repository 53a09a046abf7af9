"""Finds what is private in a line: user names, home paths, hosts, addresses and tokens.

Every repeat in these patterns is bounded, so the time is linear in the line's length.
"""

import ipaddress
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Kind = Literal["user", "host", "address", "email", "token"]


class Private(NamedTuple):
    kind: Kind
    start: int
    end: int


_USER = r"(?P<it>\w(?:[\w.-]{0,62}\w)?)"
_HOST_NAME = r"[A-Za-z](?:[A-Za-z0-9_.-]{0,120}[A-Za-z0-9])?|[0-9a-f]{12}"
_HOST = rf"(?P<it>{_HOST_NAME})(?![\w-])"
_HOMES = r"(?:\w{0,8}homes?\d{0,3}|users?|u|people|scratch\d{0,3})"
_GROUP_OF_HOMES = r"(?:users|staff|students|guests|(?:group|grp)\w{0,12}|\w|[0-9a-f]{2}(?=/\w/)|\d{1,5})"
# On a shared disk, the first folder is usually a person's: /data/alice, /mnt/nfs/projects/alice.
_DISKS = (
    r"(?:data|mnt|nfs|nas|gpfs|lustre|beegfs|ceph(?:fs)?|weka|[aezp]fs|fsx?|raid|ssd|hdd|nvme|disk|storage|store|vol"
    r"|export|net|cluster|local|shared?|work|workspace|proj|projects?)(?:[_-]?(?:data|disk|share))?[_-]?\d{0,3}"
)
_NOBODYS = (
    r"(?:data_?sets?|models?|weights|checkpoints?|ckpts?|logs?|runs?|results?|outputs?|inputs?|cache|te?mp|src|code|main"
    r"|lib|bin|opt|usr|etc|apps?|software|tools|modules|packages|build|\w{0,8}conda|miniforge|v?envs?|python|cuda|cudnn"
    r"|nccl|nvidia|(?:py)?torch|tensorflow|paddle|jax|vllm|triton|huggingface|hf|hub|docker|slurm|public|common|train"
    r"|val|test|images|imagenet|coco|cifar|mnist|wsl|user-\d)(?![a-z])"
)
_ON_A_DISK = rf"(?:{_DISKS}|{_HOMES}|{_GROUP_OF_HOMES}|sd[a-z]\d?)"
_AFTER_NODE = r"(?:with|of|in|is|was|has|that|and|or|to|ids?|name|rank|type|index|failure|memory)"
_ALONE = r"(?<![\w.-])"
_ASSIGNED = r"""["']?\s{0,12}[=:]\s{0,3}["']?"""
_SECRET = r"""(?P<it>(?<=")[^"]{1,2000}(?=")|(?<=')[^']{1,2000}(?=')|[^\s"'&,;$<{\[(=-][^\s"'&]{0,2000})"""
_SECRET_NAME = (
    r"(?:token|secret|pass(?:word|wd|phrase)|credentials?|(?:api|access|secret|private|account|auth)[_-]?key)"
)
_NOT_A_SECRET = r"(?<!pad_)(?<![eb]os_)(?<!unk_)(?<!sep_)(?<!cls_)(?<!mask_)(?<!next_)(?<!per_)(?<!per )"
_DOMAINS = (
    "com|org|net|edu|gov|mil|io|ai|cloud|internal|local|localdomain|lan|corp|cluster|svc|uk|de|fr|ch|cn|jp|kr|ca|au"
)

_PATTERNS: tuple[tuple[Kind, str], ...] = (
    # hf_AbC..., ghp_..., sk-..., AKIA..., a JSON web token
    ("token", r"\b(?P<it>(?:hf|gh[pousr]|npm)_(?=[a-z]{0,40}[A-Z0-9]|[a-z]{24})[A-Za-z0-9]{12,255})"),
    ("token", r"\b(?P<it>(?:github_pat_|glpat-|sk-|xox[a-z]-|nvapi-|pypi-Ag|wandb_v1_|AIza|ya29\.)[\w-]{16,255})"),
    ("token", r"\b(?P<it>A[KS]IA[0-9A-Z]{16}|(?<![\w-])eyJ[\w-]{8,1000}\.[\w-]{8,2000}\.[\w-]{0,1000})"),
    ("token", r"(?i)\b(?:bearer|authorization\W{1,4}(?:basic|token)) (?P<it>[\w.~+/=-]{8,2000})"),
    ("token", r"(?i)(?:wandb|\blogin|\bkey)\b.{0,40}?\b(?P<it>[0-9a-f]{40})\b"),
    ("token", r"^(?P<it>(?=.{0,70}[a-z])(?=.{0,70}[A-Z])(?!_Z|/)[A-Za-z0-9+/]{60,76}={0,2})$"),  # a line of a key file
    # HF_TOKEN=..., "password": "...", --api-key ..., https://me:secret@..., ?Signature=...
    ("token", rf"(?i){_NOT_A_SECRET}{_SECRET_NAME}{_ASSIGNED}{_SECRET}"),
    ("token", rf"""(?i)(?<![\w-])--[\w-]{{0,40}}?{_NOT_A_SECRET}{_SECRET_NAME}["',]{{0,2}} ["']?{_SECRET}"""),
    ("token", rf"(?:[A-Z]_KEY|_PAT|_PASS|_DSN|_WEBHOOK(?:_URL)?){_ASSIGNED}{_SECRET}"),
    ("token", r"://(?P<it>[^\s/@]{1,500})@"),
    ("token", r"(?i)[?&](?:[\w-]{0,20}signature|sig|key|auth)=(?P<it>[^\s&\"']{8,2000})"),
    (
        "email",
        rf"{_ALONE}(?P<it>[\w.+-]{{1,64}}@[A-Za-z][\w-]{{0,62}}(?:\.[\w-]{{1,63}}){{0,6}}\.[a-z]{{2,12}})\b(?![:/]|\.\w)",
    ),
    # /home/alice, /gpfs/users/alice, /scratch/alice, C:\Users\Alice Smith\, ~alice/, /tmp/torchinductor_alice
    ("user", rf"(?i)/{_HOMES}/(?:{_GROUP_OF_HOMES}/){{0,3}}{_USER}"),
    (
        "user",
        rf"(?i)(?<![\w.~/)}}-])/{_DISKS}/(?:{_ON_A_DISK}/){{0,4}}(?!{_NOBODYS}|{_ON_A_DISK}(?![\w.-]))"
        r"(?P<it>[a-z][\w.-]{1,31}(?=/)|[a-z][a-z0-9]{1,31}(?![\w-]|\.\w))",
    ),
    ("user", r"""(?i)(?:\\|[a-z]:/|/mnt/[a-z]/)Users[\\/]{1,2}(?P<it>[^\\/:"'<>|]{1,40}(?=[\\/])|[\w.-]{1,40})"""),
    ("user", rf"(?<![\w/])~(?=[A-Za-z][\w.-]{{0,40}}/){_USER}"),
    ("user", rf"(?:torchinductor_|pytest-of-|/media/|wandb\.ai/(?!site)){_USER}"),
    # alice@box:~$, USER=alice, "owner": "alice", (python, user alice)
    ("user", rf"{_ALONE}{_USER}@[A-Za-z0-9][\w.-]{{0,120}}(?::|\s[^\s\]]{{1,80}}\]|\s?[~$%#])"),
    ("user", rf"\bssh (?:-\w \S{{1,80}} ){{0,4}}{_USER}@"),
    ("user", rf"(?i)(?<![a-z])(?:user(?:_?name|id)?|logname|owner){_ASSIGNED}{_USER}"),
    ("user", rf"(?i)(?:[,(] ?user|owned by(?: user)?|(?:of|by) user|logged in as:?) {_USER}"),
    # a team at Weights & Biases: logged in as: alice (team), WANDB_ENTITY=team, wandb.init(entity="team")
    ("user", rf"(?i)logged in as:? [\w.-]{{1,64}} \({_USER}\)"),
    ("user", rf"""(?i)(?:wandb[_.-]entity(?:{_ASSIGNED}| )|wandb\b.{{0,200}}?\bentity ?[=:] ?["']){_USER}"""),
    ("user", rf"(?<!\S){_USER}(?::[\w.-]{{1,60}})?(?:/\d{{1,8}})?\(\d{{1,6}}M\)"),  # gpustat
    ("host", rf"\w@{_HOST}(?::|\s[^\s\]]{{1,80}}\]|\s?[~$%#])"),
    ("host", rf"\bssh (?:-\w \S{{1,80}} ){{0,4}}\S{{1,64}}@{_HOST}"),
    # box:123:456 [0] NCCL INFO, [box:12345] from Open MPI, "Jan  2 03:04:05 box kernel:"
    ("host", rf"{_ALONE}{_HOST}:\d{{1,8}}:\d{{1,8}} \[\d"),
    ("host", rf"\[{_HOST}\]?:(?:\d{{4,8}}[\]:]|\d{{2,5}}(?!\S)|\d{{2,5}}[ ,.])(?<!\.py:\d{{4}}\])"),
    ("host", rf"\d\d:\d\d:\d\d\S{{0,14}} {_HOST} (?:kernel|systemd|slurmd|kubelet)\b"),
    # host      : box, for host: box, MASTER_ADDR=box, --rdzv_endpoint box:29400, tcp://box:23456, (box, 29500)
    ("host", rf"(?i)(?<![a-z])(?:host(?:_?name)?|node_?name|master_addr|rdzv_endpoint|comm_id){_ASSIGNED}{_HOST}"),
    ("host", rf"(?i)--(?:master[_-]addr|rdzv[_-]endpoint|host(?:name)?) {_HOST}"),
    ("host", rf"://(?:[^\s/@]{{1,500}}@)?{_HOST}"),
    ("host", rf"(?:connect to|validate|resolve|for) \({_HOST}, \d{{2,5}}\)"),
    ("host", rf"""["']{_HOST}:\d{{4,5}}["']"""),  # in TF_CONFIG
    # Slurm
    ("host", rf"slurmstepd-{_HOST}:"),
    ("host", rf"srun: (?:error: )?{_HOST}: tasks? \d"),
    ("host", rf"\d ON {_HOST} (?:CANCELLED|FAILED)"),
    # gpuwhy's own: on node box, node box left no record
    ("host", rf"(?:\b(?:on|off|from|to|reach)|,) node (?!{_AFTER_NODE}\b)(?=[a-z]){_HOST}(?!/)"),
    ("host", rf"^node {_HOST} (?:\(|cannot reach|left no)"),
    # In other sentences, or before a port, a word is taken for a host only if it has a digit.
    ("host", rf"(?i)\b(?:host|node|machine)\W? \W?(?=(?-i:[a-z0-9.-]){{0,60}}\d){_HOST}(?!/)"),
    ("host", r"(?<![\w./\\-])(?=[a-z][\w-]{0,60}\d)(?P<it>[a-z][a-z0-9-]{1,60}):\d{4,5}\b(?![:.]\d)"),
    ("host", r"^(?P<it>(?:node|worker|gpu|dgx|host|compute|ip)[a-z-]{0,20}\d[\w.-]{0,40}): "),  # pdsh's prefix
    ("host", r"\b(?P<it>ip(?:-\d{1,3}){4})\b"),
    (
        "host",
        r"(?<![\w./\\-])(?!self\.|torch\.|tf\.|tensorflow\.|paddle\.|jax\.)"
        rf"(?P<it>[a-z][a-z0-9-]{{0,62}}(?:\.[a-z0-9-]{{1,63}}){{1,8}}\.(?:{_DOMAINS}))(?![\w(-]|\.\w)",
    ),
    ("address", r"(?i)(?<![\w:])(?P<it>[0-9a-f]{2}(?::[0-9a-f]{2}){5})(?![\w:])"),
)
_COMPILED = [(kind, re.compile(pattern)) for kind, pattern in _PATTERNS]

# --worker_hosts=a:2222,b:2222, SLURM_NODELIST=gpu[01-04],big7, mpirun -H a:4,b:4
_HOST_LIST = re.compile(r"(?i)(?:_hosts|-hosts?|node_?list|[-_]exclude|(?-i: -H))[\"']?[= ]([\w.:,\[\]-]{1,2000})")
_LISTED_HOST = re.compile(r"(?<![\w.:\[-])[A-Za-z][\w.-]{0,120}(?:\[[\d,-]{1,500}\])?")
_IPV4 = re.compile(r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)")
_IPV6 = re.compile(r"(?i)(?<![\w:])(?=[0-9a-f:]{0,10}\d)(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?![\w:]|\.\d)")
_ABOUT_VERSIONS = re.compile(
    r"(?i)cu(?:dnn|blas|fft|rand|solver|sparse|file|tensor)|nvidia[-_]|tensorrt|opencv|version|=="
)
_BEFORE_ADDRESS = re.compile(r"(?i)(?://|@|(?:addr(?:ess)?|\bip|host|inet|peer|from)\W{1,4})$")
_AFTER_ADDRESS = re.compile(r"\]?:\d|<\d|/\d")
_PUBLIC_SITE = re.compile(
    r"(?:^|\.)(?:(?:pytorch|tensorflow|pypi|python|pythonhosted|numpy|anaconda|llvm|open-mpi|openxla)\.org"
    r"|(?:nvidia|github|githubusercontent|visualstudio|amd|apple|microsoft|docker|schedmd|stackoverflow)\.com"
    r"|(?:readthedocs|nvcr|docker|kubernetes|ray)\.io|(?:vllm|deepspeed|onnxruntime|wandb|lightning)\.ai|(?:jax|cupy)\.dev"
    r"|huggingface\.co|wandb\.me|storage\.googleapis\.com|paddlepaddle\.org\.cn)$"
)
_SOURCE_FILE = re.compile(
    r"\.(?:py|cc|cpp|cu|cuh|c|h|hpp|so|log|txt|out|err|json|sh|rs|go|md|ipynb)$|^(?:rank|cuda|default)\d*$"
)
_NOT_A_VALUE = re.compile(r"(?i)(?:none|null|true|false|unknown|\*+|\d{1,6}(?:\.\d+)?)[.,)]*")


def find(line: str, context: str = "") -> Iterator[Private]:
    """`context` is the rest of the row, for a table's cell."""
    for kind, pattern in _COMPILED:
        for match in pattern.finditer(line):
            if _is_private(kind, match["it"]):
                yield Private(kind, *match.span("it"))
    for listing in _HOST_LIST.finditer(line):
        for match in _LISTED_HOST.finditer(line, *listing.span(1)):
            if _is_private("host", match[0]):
                yield Private("host", *match.span())
    about_versions = bool(_ABOUT_VERSIONS.search(line) or _ABOUT_VERSIONS.search(context))
    for match in _IPV4.finditer(line):
        if _is_address(match[0]) and not (about_versions and _may_be_version(match)):
            yield Private("address", *match.span())
    for match in _IPV6.finditer(line):
        if _is_address(match[0]):
            yield Private("address", *match.span())


def _is_private(kind: Kind, text: str) -> bool:
    if kind == "host" and (_PUBLIC_SITE.search(text.lower()) or _SOURCE_FILE.search(text)):
        return False
    return not _NOT_A_VALUE.fullmatch(text)


def _is_address(text: str) -> bool:
    """A loopback address names no machine, and is often the very mistake."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


def _may_be_version(match: re.Match[str]) -> bool:
    """NVIDIA numbers its libraries like addresses: cuRAND 10.3.5.147."""
    line, (start, end) = match.string, match.span()
    used_as_address = _BEFORE_ADDRESS.search(line[max(start - 12, 0) : start]) or _AFTER_ADDRESS.match(line, end)
    return int(match[0].partition(".")[0]) < 40 and not used_as_address
