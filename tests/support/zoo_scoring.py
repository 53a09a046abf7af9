"""Judges gpuwhy's reports on the zoo's jobs, and adds up the results."""

import re
from collections import Counter
from pathlib import Path

UNITS = {"bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
MOST_RUNS = 5
_EXACT = re.compile(r"0x[01]\.[0-9a-f]+p|allocated \d+$")
_PLACE = re.compile(
    r"(?P<file>[\w./-]+\.(?:py|yaml))`?(?::|,? line )(?P<line>\d+)"
    r"|[Ll]ine (?P<number>\d+) (?:of|in) `?(?P<name>[\w./-]+\.(?:py|yaml))"
)
_NUMBER = r"\d+(?:[,_]\d{3})*"
_CHANGE = re.compile(rf"({_NUMBER})[^\s\d]*\s*(?:->|→|\bto\b|\bwith\b)\s*`?(?:[\w.]+\s*[=:]\s*)?({_NUMBER})")
_SETTING = re.compile(rf"(\w+)`?\s*(?:=|\bto\b)\s*({_NUMBER})")


def first_finding(report):
    return (report.get("findings") or [{}])[0]


def misses(job, report, folder):
    """The checks on the culprit that a report fails, each with what the report gave instead."""
    finding = first_finding(report)
    where, shares = finding.get("where") or {}, report.get("memory") or []
    summary = re.sub(r"(?<=\d),(?=\d{3})", "", finding.get("summary", ""))
    source = (folder / job.script).read_text().splitlines()
    held = [share for share in shares if share["kind"] != "fragmentation"]
    top = max(held, key=lambda share: share["bytes"], default={})
    by_kind = Counter()
    for share in held:
        by_kind[share["kind"]] += share["bytes"]
    largest = max(by_kind, key=by_kind.get, default="")
    names = [share["name"] for share in held if share.get("name") and share["kind"] == job.kind]

    def points_at(place, texts):
        lines = [number for number, line in enumerate(source, 1) if any(text in line for text in texts)]
        return Path(place.get("file") or "").name == job.script and place.get("line") in lines

    found = {}
    if not re.fullmatch(job.cause, finding.get("cause", "")) or not finding:
        found["cause"] = finding.get("cause")
    if job.kind and finding.get("kind") != job.kind:
        found["kind"] = finding.get("kind")
    if job.largest and not re.search(job.largest, largest):
        found["largest share"] = largest
    if job.named and not any(re.search(job.named, name) for name in names):
        found["modules"] = names[:3]
    if job.holder and not re.search(job.holder, top.get("name") or ""):
        found["holder"] = top.get("name")
    if job.held_at and not points_at(top, job.held_at):
        found["holder's line"] = f"{top.get('file')}:{top.get('line')}"
    if job.at and not points_at(where, job.at):
        found["line"] = f"{where.get('file')}:{where.get('line')}"
    if job.module and not f".{where.get('module')}".endswith(f".{job.module}"):
        found["module"] = where.get("module")
    if job.step is not None and where.get("step") not in (job.step, job.step + 1):
        found["step"] = where.get("step")
    return found | {what: None for what, pattern in job.says if not re.search(pattern, summary)}


def allocated(output):
    """The bytes that PyTorch had allocated at its last failure, or None."""
    found = re.findall(r"([\d.]+) (bytes|[KMG]iB) is allocated by PyTorch", output)
    return float(found[-1][0]) * UNITS[found[-1][1]] if found else None


def explained(report):
    """The bytes of the shares that say something. Memory that is reserved and unused is not allocated."""
    return sum(
        share["bytes"]
        for share in report.get("memory") or []
        if share["kind"] != "fragmentation" and (share["kind"] != "other" or share.get("name"))
    )


def exact_lines(output):
    """A healthy job's losses, and the memory that it held after each recovery."""
    return [line for line in output.splitlines() if _EXACT.search(line)]


def apply_edit(text, folder):
    """Makes the edit that a fix describes. Returns the new line, or None if the fix names no edit that can be made."""
    for place in _PLACE.finditer(text):
        path = next(folder.rglob(Path(place["file"] or place["name"]).name), None)
        lines = path.read_text().splitlines(keepends=True) if path else []
        number = int(place["line"] or place["number"])
        if 0 < number <= len(lines) and (new := _edited(lines[number - 1], text.replace(place[0], " "))):
            lines[number - 1] = new
            path.write_text("".join(lines))
            return new.strip()
    return None


def _edited(line, text):
    for old, new in re.findall(r"`([^`]+)`\s*(?:->|→|to|with)\s*`([^`]+)`", text):
        if old in line:
            return line.replace(old, new, 1)
    for old, new in _CHANGE.findall(text):
        pattern = rf"(?<![\w.]){old.replace(',', '')}(?![\w.])"
        if re.search(pattern, line):
            return re.sub(pattern, new.replace(",", ""), line, count=1)
    for name, new in _SETTING.findall(text):
        changed = re.sub(rf"(?i)(\b{name}\s*[=:]\s*)\d+", rf"\g<1>{new.replace(',', '')}", line, count=1)
        if changed != line:
            return changed
    return None


def totals(jobs, results):
    """A job that was not reached, or that went wrong, counts as a miss."""

    def passing(key, among):
        return [sum(bool(results.get(job.name, {}).get(key)) for job in among), len(among)]

    failing = [job for job in jobs if job.cause]
    # Under a GiB, the libraries' workspaces are most of what is allocated. Counting twice is as wrong as not counting.
    shares = [one["share"] for one in results.values() if (one.get("allocated") or 0) >= UNITS["GiB"]]
    return {
        "ledger": round(sum(max(0, 1 - abs(1 - share)) for share in shares) / len(shares), 3) if shares else None,
        "culprit": passing("named", failing),
        "cure": passing("cured", [job for job in failing if job.curable]),
        "most_runs": max((one.get("runs", 0) for one in results.values()), default=0),
        "healthy": passing("unharmed", [job for job in jobs if not job.cause]),
        "hook_faults": sorted(name for name, one in results.items() if one.get("hook_fault")),
        "incomplete": [job.name for job in jobs if job.name not in results or "error" in results[job.name]],
    }


def on_target(total):
    """Whether each target is met. One that no job bears on is."""
    return {
        "ledger": total["ledger"] is None or total["ledger"] >= 0.95,
        "culprit": 10 * total["culprit"][0] >= 9 * total["culprit"][1],
        "cure": 10 * total["cure"][0] >= 8 * total["cure"][1],
        "most_runs": total["most_runs"] <= MOST_RUNS,
        "healthy": total["healthy"][0] == total["healthy"][1],
        "hook_faults": not total["hook_faults"],
        "incomplete": not total["incomplete"],
    }
