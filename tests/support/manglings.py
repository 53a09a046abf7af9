"""The ways in which a log is changed on its way to gpuwhy. Each takes the text and a seeded random source."""

import textwrap

NOISE = (
    "Loading checkpoint shards from /data/models/base",
    "config: lr=0.0003 warmup=500 seed=17",
    "Using cache found in /home/user/.cache/torch/hub",
    "wandb: Currently logged in as: team",
)


def _each_line(change):
    return lambda text, random: "\n".join(change(line, random) for line in text.splitlines()) + "\n"


def hard_wrap(text, random):
    width = random.choice((80, 100, 120, 157))
    return "\n".join(line[at : at + width] for line in text.splitlines() for at in range(0, len(line) or 1, width))


def word_wrap(text, random):
    width = random.choice((78, 100, 120))
    wrap = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False).wrap
    return "\n".join(part for line in text.splitlines() for part in wrap(line) or [""])


def curly_quotes(text, random):
    for straight, curly in (('"', "\u201c\u201d"), ("'", "\u2018\u2019")):
        parts = text.split(straight)
        text = parts[0] + "".join(curly[index % 2] + part for index, part in enumerate(parts[1:]))
    return text


def progress_bars(text, random):
    bar = "".join(f"\r{done:3}%|{'█' * (done // 10):10}| {done}/100 [00:01<00:09, 9.90it/s]" for done in range(30))
    return f"{bar}\n{text}"


def noise(text, random):
    """Enough of it that the log is skimmed, and not parsed whole."""
    return "\n".join(random.choices(NOISE, k=3000)) + "\n" + text


MANGLINGS = {
    "colour": _each_line(lambda line, random: f"\x1b[{random.randint(31, 36)}m{line[:9]}\x1b[1m{line[9:]}\x1b[0m"),
    "quoted": _each_line(lambda line, _: f"> {line}"),
    "timestamps": _each_line(lambda line, random: f"2025-03-01T10:11:{random.randint(10, 59)}.123456Z {line}"),
    "stacked prefixes": _each_line(lambda line, _: f"[2025-03-01 10:11:12] node7: [default0]:{line}"),
    "unindented": _each_line(lambda line, _: line.strip()),
    "stray bytes": _each_line(lambda line, random: line + random.choice(("", "", "", "\ufffd", "\x00"))),
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "lost newlines": lambda text, _: " ".join(text.splitlines()),
    "hard wrap": hard_wrap,
    "word wrap": word_wrap,
    "curly quotes": curly_quotes,
    "progress bars": progress_bars,
    "noise": noise,
}
