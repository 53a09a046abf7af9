"""The names of machines, where a line says what they are."""

import re
from collections.abc import Iterator

from gpuwhy.report.redaction.people import AFTER_A_PROMPTS_HOST, NO_HOST
from gpuwhy.report.redaction.rules import ALONE, ASSIGNED, QUOTE, Private, Rule, Rules, found

_HOST_NAME = r"[A-Za-z](?:[A-Za-z0-9_.-]{0,120}[A-Za-z0-9])?|[0-9a-f]{12}"
_HOST = rf"(?P<it>{_HOST_NAME})(?![\w-])"
_AFTER_NODE = r"(?:with|of|in|is|was|has|that|and|or|to|ids?|name|rank|type|index|failure|memory)"
_DOMAINS = (
    "com", "org", "net", "edu", "gov", "mil", "io", "ai", "cloud", "internal", "local", "localdomain", "lan", "corp",
    "cluster", "svc", "uk", "de", "fr", "ch", "cn", "jp", "kr", "ca", "au", "nl", "se", "fi", "eu", "sg", "hk",
)  # fmt: skip
_LABELS = ("host", "node", "master_addr", "rdzv_endpoint", "comm_id", "computername", "pod", "cluster")

_RULES = Rules(
    Rule(("@",), rf"\w@{NO_HOST}{_HOST}{AFTER_A_PROMPTS_HOST}"),
    Rule(("ssh",), rf"\bssh (?:-\w(?: \S{{1,80}})? ){{0,4}}\S{{1,64}}@{_HOST}"),
    Rule(("ssh",), rf"(?:ssh: connect to host|resolve hostname) {_HOST}"),
    Rule(("permanently added", "authenticity of host"), rf"(?:Permanently added|authenticity of host) '\[?{_HOST}"),
    Rule((" pid ",), rf"\bPid {{1,9}}\d{{1,8}} on {{1,20}}{_HOST} device"),  # nccl-tests
    # box:123:456 [0] NCCL INFO, [box:12345] from Open MPI, "Jan  2 03:04:05 box kernel:", uname -a
    Rule(("0 [0",), rf"{ALONE}{_HOST}:\d{{1,8}}:\d{{1,8}} \[\d"),
    Rule(("[",), rf"\[{_HOST}\]?:(?:\d{{4,8}}[\]:]|\d{{2,5}}(?!\S)|\d{{2,5}}[ ,.])(?<!\.py:\d{{4}}\])"),
    Rule(
        (" kernel", " systemd", " slurmd", " kubelet"),
        rf"\d\d:\d\d:\d\d\S{{0,14}} {_HOST} (?:kernel|systemd|slurmd|kubelet)\b",
    ),
    Rule(("linux ",), rf"\bLinux {_HOST} \d{{1,2}}\.\d{{1,3}}\.\d{{1,3}}\S{{0,60}} #"),
    Rule(("tfevents",), r"tfevents\.\d{10}\.(?P<it>[A-Za-z0-9][\w-]{0,62})"),
    # host      : box, for host: box, MASTER_ADDR=box, --rdzv_endpoint box:29400, tcp://box:23456, (box, 29500)
    Rule(
        _LABELS,
        rf"(?i)(?:(?<![a-z])(?:host(?!(?<=[a-z]_host) = \w)(?:_?name)?|(?:node|pod)[_ ]?name|master_addr"
        r"|rdzv_endpoint|comm_id|computername|cluster_?name)|batchhost)"
        rf"{ASSIGNED}(?!(?:self|args|os|cfg|config|socket)\.|[\w.]{{1,120}}[(\[]){_HOST}(?![(\[])",
    ),
    Rule(
        ("--master", "--rdzv", "--host"),
        rf"(?i)--(?:master[_-]addr|rdzv[_-]endpoint|host(?:name)?) (?!(?:an?|the|in|and|or|to|is|with) ){_HOST}",
    ),
    Rule(("://",), rf"(?<!file)(?<!hf)://(?:[^\s/@:]{{0,200}}:(?!\d{{1,5}}/)\S{{1,300}}@|[^\s/@]{{1,500}}@)?{_HOST}"),
    Rule(
        ("connect to (", "validate (", "resolve (", "for ("),
        rf"(?:connect to|validate|resolve|for) \({_HOST}, \d{{2,5}}\)",
    ),
    Rule((":0000",), rf"""["']{_HOST}:\d{{4,5}}{QUOTE}"""),  # in TF_CONFIG
    # Slurm, LSF and Kubernetes
    Rule(("slurmstepd-",), rf"slurmstepd-{_HOST}:"),
    Rule(("srun: ",), rf"srun: (?:error: )?{_HOST}: tasks? \d"),
    Rule((" cancelled", " failed"), rf"\d ON {_HOST} (?:CANCELLED|FAILED)"),
    Rule(("host",), rf"\bhost(?:\(s\))? <(?:\d{{1,4}}\*)?{_HOST}>"),
    Rule(("successfully assigned",), rf"Successfully assigned \S{{1,200}} to {_HOST}"),
    Rule((" r ", " cg "), rf" (?:R|CG) {{1,12}}[\d:-]{{4,12}} {{1,12}}\d{{1,5}} {{1,9}}{_HOST}"),  # squeue
    Rule(("sender: ",), rf"^Sender: .{{1,80}}@{_HOST}>"),
    Rule(("node:",), rf"^\s{{0,8}}Node: {{1,20}}{_HOST}(?:/\d|$)"),
    Rule(("the node '",), r"The node '(?P<it>[A-Za-z0-9][\w.-]{0,120}?)_\d{1,8}_\d{1,4}'"),  # torchrun
    Rule(("world info dict",), rf"(?:DICT: \{{|\], )'{_HOST}': \[\d"),  # DeepSpeed
    Rule(("cifs", "smb"), rf" //{_HOST}/"),
    Rule(("\\\\",), r"(?<![\w:\\.])\\\\(?!wsl)(?P<it>[A-Za-z][\w.-]{2,60})\\(?!\\)\w"),  # a Windows share
    # gpuwhy's own: on node box, node box left no record
    Rule((" node ",), rf"(?:\b(?:on|off|from|to|reach)|,) node (?!{_AFTER_NODE}\b)(?=[a-z]){_HOST}(?!/)"),
    Rule(("node ",), rf"^node {_HOST} (?:\(|cannot reach|left no)"),
    Rule((" by ",), rf"\b(?:started|submitted|launched) by \S{{1,64}} on {_HOST}"),
    Rule(("on host",), rf"(?i)\b(?:running|executing|started) on host:? {_HOST}"),
    # In other sentences, or before a port, a word is taken for a host only if it has a digit.
    Rule(
        ("host", "node", "machine", "ing on"),
        rf"(?i)\b(?:host|nodes?|machine|(?:running|executing) on)\W? {{1,40}}\W?"
        rf"(?=(?-i:[a-z0-9.-]){{0,60}}\d){_HOST}(?![/(:]\S)(?!(?<=_\d)')",
    ),
    Rule((":0000",), r"(?<![\w./\\-])(?=[a-z][\w-]{0,60}\d)(?P<it>[a-z][a-z0-9-]{1,60}):\d{4,5}\b(?![:.]\d)"),
    Rule(
        ("node", "worker", "gpu", "dgx", "host", "compute", "ip-"),
        r"^(?P<it>(?:node|worker|gpu|dgx|host|compute|ip)[a-z-]{0,20}\d[\w.-]{0,40}): ",
    ),  # pdsh's prefix
    Rule(("ip-", "desktop-", "laptop-"), r"\b(?P<it>ip(?:-\d{1,3}){4}|(?:DESK|LAP)TOP-[A-Z0-9]{7,8})\b"),
    Rule(
        tuple(f".{domain}" for domain in _DOMAINS),
        r"(?<![\w./\\-])(?!self\.|torch\.|tf\.|tensorflow\.|paddle\.|jax\.|google\.)"
        rf"(?P<it>(?:[a-z]|\d{{8}})[a-z0-9-]{{0,62}}(?:\.[a-z0-9-]{{1,63}}){{1,8}}\.(?:{'|'.join(_DOMAINS)}))(?![\w(-]|\.\w)",
    ),
)
# --worker_hosts=a:2222,b:2222, SLURM_NODELIST=gpu[01-04],big7, mpirun -H a:4,b:4, exec_host = a/0+b/0
_LISTS = Rules(
    Rule(
        ("host", "list", "exclude", " -h "),
        r"(?i)(?:_hosts|-hosts?|exec_host|node_?list|[-_]exclude|(?-i: -H))[\"']?"
        r"(?: ?[=:] ?| (?![a-z]{1,12} [a-z]))(?P<it>[\w.:,+\[\]-]{1,2000})",
    ),
)
_ANSWERS = Rules(
    Rule(("hostname",), rf"(?m)[+$#] hostname(?: -\w)?\n{_HOST}$"),
)
_LISTED = re.compile(r"(?<![\w.:\[-])[A-Za-z][\w.-]{0,120}(?:\[[\d,-]{1,500}\])?")
_PUBLIC_SITE = re.compile(
    r"(?:^|\.)(?:(?:pytorch|tensorflow|pypi|python|pythonhosted|numpy|anaconda|llvm|open-mpi|openxla|arxiv|pyg|pydata)\.org"
    r"|(?:nvidia|github|githubusercontent|visualstudio|amd|apple|microsoft|docker|schedmd|stackoverflow|anaconda|radeon)\.com"
    r"|(?:readthedocs|nvcr|docker|kubernetes|ray|k8s|abetlen\.github|jetson-ai-lab)\.io|(?:vllm|deepspeed|onnxruntime|wandb|lightning)\.ai"
    r"|(?:jax|cupy)\.dev|huggingface\.co|wandb\.me|storage\.googleapis\.com|paddlepaddle\.org\.cn)$"
)
_SOURCE_FILE = re.compile(
    r"\.(?:py|cc|cpp|cu|cuh|c|h|hpp|so|dll|log|txt|out|err|json|sh|rs|go|md|ipynb)$|^(?:rank|cuda|default|No)\d*$"
)


def find(line: str) -> Iterator[Private]:
    yield from (found("host", match) for match in _RULES.matches(line) if _is_private(match["it"]))
    for listing in _LISTS.matches(line):
        listed = _LISTED.finditer(line, *listing.span("it"))
        yield from (Private("host", *match.span()) for match in listed if _is_private(match[0]))


def find_across_lines(text: str) -> Iterator[Private]:
    yield from (found("host", match) for match in _ANSWERS.matches(text))


def _is_private(name: str) -> bool:
    return not (_PUBLIC_SITE.search(name.lower()) or _SOURCE_FILE.search(name))
