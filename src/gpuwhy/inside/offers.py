"""Finds the settings that bear on memory: flags, Hydra's keys, DataLoaders' batches, and the job's own variables."""

from __future__ import annotations

import re
import sys
from itertools import islice
from types import FrameType, ModuleType
from typing import Any, Dict, Iterator, Sequence

from .guard import shielded
from .objects import attributes, class_attributes, is_a, is_exactly, loaded_class, own_frames, variables
from .own_code import is_own

Setting = Dict[str, object]

# Wide on purpose: gpuwhy.knowledge.settings says what each name means.
_SIZE = re.compile(
    r"batch|(?:^|_)(?:bs|bsz|mbs|gas|b|t|res|ctx)(?:$|_)|chunk|acc(?:um|_)|grad_?acc|update_freq|per_gpu|len(?:gth)?$"
    r"|tokens$|size$|imgsz|context|resolution|frames|beams|height|width"
)
_SWITCH = re.compile(
    r"checkpoint|ckpt|remat|recompute|amp$|autocast|16$|half$|lora$|[48]_?bit|offload|slicing|tiling|flash"
)
_CHOICE = re.compile(r"(?:^|_)(?:precision|dtype|optim|optimizer|opt|attn|attention|attn_impl\w*)$")
_MOST_SETTINGS, _MOST_ITEMS, _MOST_HOLDERS = 120, 400, 200


def settings_in(frames: Sequence[FrameType], argparse_flags: dict[tuple[str, ...], tuple[Any, ...]]) -> list[Setting]:
    spaces = [(frame.f_code.co_filename, space) for frame in own_frames(frames) for space in _spaces(frame)]
    program = {"file": sys.argv[0] if sys.argv and type(sys.argv[0]) is str else None}
    found: list[Setting] = []
    for read in (_argparse(argparse_flags, spaces), _click(frames), _absl(), _hydra(frames)):
        with shielded:
            found += [{**setting, **program} for setting in read]
    with shielded:
        found += _variables(spaces)
    return list({repr(setting): setting for setting in found}.values())[:_MOST_SETTINGS]


def _spaces(frame: FrameType) -> list[dict[str, Any]]:
    return [variables(frame)] + ([] if frame.f_code.co_name == "<module>" else [frame.f_globals])


def _setting(name: object, source: str, value: object, **more: object) -> Iterator[Setting]:
    """Nothing, unless the name bears on memory and the value is of the sort that the name calls for."""
    if type(name) is not str or not is_exactly(value, int, bool, str, type(None)) or len(name) > 100:
        return
    last = name.rpartition(".")[2].lower().replace("-", "_")
    if type(value) is int and not 0 <= value < 1 << 40:
        return
    text = None if value is None else str(value)
    names = [_SWITCH] if type(value) is bool else [_SIZE, _CHOICE] if text is None or text.isdigit() else [_CHOICE]
    if any(each.search(last) for each in names) and re.match(r"[\w.-]{0,24}\Z", text or ""):
        yield {"name": name, "source": source, "value": text, **more}


def _words(choices: Any) -> list[str]:
    listed = choices if is_exactly(choices, list, tuple) else ()
    return [str(each)[:40] for each in listed[:80] if is_exactly(each, str, int)]


def _argparse(
    flags: dict[tuple[str, ...], tuple[Any, ...]], spaces: list[tuple[str, dict[str, Any]]]
) -> Iterator[Setting]:
    namespace = loaded_class("argparse", "Namespace")
    parsed: dict[str, Any] = {}
    for _, space in spaces if namespace else ():
        for value in list(space.values()):
            if type(value) is namespace:
                parsed.update(attributes(value))
    for spellings, (dest, nargs, const, default, choices) in list(flags.items()):
        if spellings and const is not False and nargs in (None, 0, "?"):
            is_switch = nargs == 0 or const is True
            value = parsed.get(dest, default)
            value = value is True if is_switch else value
            yield from _setting(dest, "flag", value, flags=spellings, is_switch=is_switch, choices=_words(choices))


def _click(frames: Sequence[FrameType]) -> Iterator[Setting]:
    """Typer has a copy of click, so a context is known by its frame and its attributes."""
    inside_click = [frame for frame in frames if re.search(r"click[/\\]core\.py$", frame.f_code.co_filename)]
    contexts = [attributes(variables(frame).get("ctx")) for frame in inside_click]
    for context in [each for each in contexts if type(each.get("params")) is dict][-1:]:  # the subcommand's
        for option in map(attributes, attributes(context.get("command")).get("params", ())):
            spellings = [each for each in option.get("opts", ()) if each.startswith("-")]
            choices = _words(attributes(option.get("type")).get("choices"))
            if spellings:
                yield from _setting(
                    option["name"], "flag", context["params"].get(option["name"]), flags=spellings,
                    is_switch=option.get("is_flag") is True, choices=choices,
                )  # fmt: skip


def _absl() -> Iterator[Setting]:
    values = attributes(attributes(sys.modules.get("absl.flags")).get("FLAGS"))
    for name, flag in list(values["__flags"].items()) if values.get("__flags_parsed") else ():
        fields = attributes(flag)
        yield from _setting(
            name, "flag", fields.get("_value"), flags=["--" + name], is_switch=fields.get("boolean") is True,
            choices=_words(attributes(fields.get("parser")).get("enum_values")),
        )  # fmt: skip


def _hydra(frames: Sequence[FrameType]) -> Iterator[Setting]:
    for frame in frames:
        if frame.f_code.co_name in ("run_job", "_run_job") and "hydra" in frame.f_code.co_filename:
            yield from _keys(variables(frame).get("task_cfg"), "")


def _keys(node: object, prefix: str) -> Iterator[Setting]:
    content = attributes(node).get("_content")
    if type(content) is dict and prefix.count(".") < 5:
        for key, child in islice(content.items(), _MOST_ITEMS):
            if type(key) is str and "_val" in attributes(child):
                yield from _setting(prefix + key, "override", attributes(child)["_val"])
            elif type(key) is str:
                yield from _keys(child, prefix + key + ".")


def _variables(spaces: list[tuple[str, dict[str, Any]]]) -> Iterator[Setting]:
    """The frames' variables, and two levels of what they hold."""
    loader = loaded_class("torch.utils.data.dataloader", "DataLoader")
    holders = [(file, "", space) for file, space in spaces[::-1]]
    seen = set()
    for file, prefix, space in holders:
        for name, value in islice(list(dict.items(space)), _MOST_ITEMS) if id(space) not in seen else ():
            if type(name) is not str or name.startswith("__"):
                continue
            if loader and is_a(value, loader):
                fields = attributes(value)
                batch = fields.get("batch_size") or attributes(fields.get("batch_sampler")).get("batch_size")
                if type(batch) is int:
                    yield {"name": prefix + name, "source": "loader", "value": str(batch), "file": file}
            elif is_exactly(value, int, bool, str):
                yield from _setting(prefix + name, "variable", value, file=file)
            elif prefix.count(".") < 2 and len(holders) < _MOST_HOLDERS:
                inner = _contents(value)
                if inner:
                    holders.append((file, prefix + name + ".", inner))
        seen.add(id(space))


def _contents(value: object) -> dict[str, Any]:
    """Of the job's own modules and classes, of small dicts, and of other objects."""
    if is_a(value, ModuleType):
        return attributes(value) if _is_own_module(value) else {}
    if is_a(value, type):
        fields = dict(class_attributes(value))
        module = fields.get("__module__")
        return fields if type(module) is str and _is_own_module(sys.modules.get(module)) else {}
    if type(value) is dict:
        return value if len(value) < 60 else {}  # a large one is data, such as a vocabulary
    return attributes(value)


def _is_own_module(module: object) -> bool:
    file = attributes(module).get("__file__")
    return type(file) is str and is_own(file)
