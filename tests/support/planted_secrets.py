"""Plants made-up secrets and names in real logs, and checks the reports that would be shared.

`python tests/support/planted_secrets.py FOLDER` does so for every log in a folder, and exits with 1 on any fault.
With no folder, it counts how many of 1,000 bare random tokens of each kind are shown.
"""

import random
import re
import string
import sys
import tempfile
from html import unescape
from pathlib import Path

import gpuwhy
from gpuwhy.report import html, markdown
from gpuwhy.report.redaction.redactor import Redactor

ALPHABETS = {
    "hex": "0123456789abcdef",
    "base32": string.ascii_uppercase + "234567",
    "base36": string.ascii_lowercase + string.digits,
    "base62": string.ascii_letters + string.digits,
    "base64": string.ascii_letters + string.digits + "+/",
    "base64url": string.ascii_letters + string.digits + "-_",
}
AROUND_A_TOKEN = (
    "{}", "--wandb_key {}", "--x={}", 'os.environ["A"] = "{}"', '{{\\"k\\": \\"{}\\"}}', "    value: {}", "| a | {} |",
    "Namespace(k='{}', lr=0.1)", "X-Custom: {}", "https://example.org/hook/{}?x=1", "retrying with {}.", "[{}]",
)  # fmt: skip
AROUND_A_PASSWORD = (
    "--db-password {}", 'os.environ["WANDB_API_KEY"] = "{}"', '{{\\"password\\": \\"{}\\"}}', "curl -u me:{} localhost",
    "postgres://me:a/{}@localhost/db", "| api_key | {} |", '{{"name": "DB_PASSWORD", "value": "{}"}}',
)  # fmt: skip
TELLING_A_USER = ("cd /home/{}/x", "/scratch/gpfs/{}/run", "USER={}", "[{}@localhost ~]$ ls", "C:\\Users\\{}\\a.txt")
TELLING_A_HOST = ("{}:12:13 [0] NCCL INFO cudaDriverVersion", "MASTER_ADDR={}", "Running on node: {}")
_VERSION = re.compile(r"(?<![\w./-])(?:(?:[1-9]|1[1-9])(?:\.\d{1,2}){1,3}|\d{3}\.\d{2,3}\.\d\d)(?![\w.])")


def token(chance, alphabet=None, length=None):
    return "".join(chance.choices(ALPHABETS[alphabet or chance.choice(list(ALPHABETS))], k=length or 40))


def name(chance):
    return "".join(chance.choice("bdfgkmnrtvz") + chance.choice("aeiou") for _ in range(4))


def shows(page, secret):
    """Whether the page has it, or eight characters of it in a row."""
    return any(secret[start : start + 8] in page for start in range(max(len(secret) - 7, 1)))


def faults(log, scratch, seed=0):
    """None if no report quotes this log's lines. The names are told in the first lines, and stand bare by the error."""
    chance, lines = random.Random(f"{seed} {log.name}"), log.read_bytes().split(b"\n")
    error = gpuwhy.explain(log).error
    if not (error and error.line) or log.suffix in (".ipynb", ".gz"):
        return None
    secret, password, user, host = token(chance), name(chance) + "7", name(chance), name(chance) + "3"
    told = [chance.choice(TELLING_A_USER).format(user), chance.choice(TELLING_A_HOST).format(host)]
    near = [
        chance.choice(AROUND_A_TOKEN).format(secret),
        chance.choice(AROUND_A_PASSWORD).format(password),
        f"{user}_run waits for {host}",
    ]
    lines[error.line : error.line] = [line.encode() for line in near]
    planted = scratch / log.name
    planted.write_bytes(b"\n".join([*(line.encode() for line in told), *[b""] * 10, *lines]))
    report = gpuwhy.explain(planted)
    whole, shared = markdown.render(report, redact=False), markdown.render(report)
    if user + "_run" not in whole:
        return None
    pages = shared + unescape(html.render(report))
    leaked = [each for each in (secret, password, user, host) if shows(pages, each)]
    lost = sorted(set(_VERSION.findall(whole)) - set(_VERSION.findall(shared)))
    return [*(f"shows {each}" for each in leaked), *(f"has lost {each}" for each in lost)]


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        logs = sorted(path for path in Path(folder).iterdir() if path.is_file())
        found = {(log.name, seed): faults(log, Path(scratch), seed) for log in logs for seed in range(3)}
    tried = {key: each for key, each in found.items() if each is not None}
    for (log, seed), each in tried.items():
        if each:
            print(f"{log}, seed {seed}: {'; '.join(each)}")
    clean = sum(not each for each in tried.values())
    logs = {log for log, _ in tried}
    print(f"{clean} of {len(tried)} reports, of {len(logs)} logs, hid all four and kept the versions")
    return int(clean < len(tried) or not tried)


def count_bare_tokens_shown():
    for alphabet in ALPHABETS:
        chance, counts = random.Random(alphabet), {}
        for length in 16, 20, 24, 32, 40:
            tokens = [token(chance, alphabet, length) for _ in range(1000)]
            counts[length] = sum(shows(Redactor([]).hide(f"got {each} here"), each) for each in tokens)
        print(alphabet, counts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if sys.argv[1:] else count_bare_tokens_shown())
