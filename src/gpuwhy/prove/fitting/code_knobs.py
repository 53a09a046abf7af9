"""The settings that are written in the job's Python: constants, attributes, defaults and calls' arguments."""

import ast
import operator
import re
from collections.abc import Callable, Iterator

from gpuwhy.knowledge.setting_roles import LIGHTNING_TRAINER, TRAINING_ARGUMENTS, Role, Side, role_of, side_of
from gpuwhy.prove.fitting.job_files import JobFile
from gpuwhy.prove.fitting.knobs import OVERRIDABLE, UNNAMED, Knob, Site, Variable

_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Mult: operator.mul, ast.Pow: operator.pow, ast.LShift: operator.lshift, ast.Add: operator.add,
}  # fmt: skip
_MAKES_A_BATCH = ("randn", "rand", "randint", "normal", "uniform", "zeros", "ones")
_LOADS_WEIGHTS = ("from_pretrained", "from_config", "pipeline", "to")


def code_knobs(file: JobFile, batch: int | None) -> Iterator[Knob]:
    """`batch` is that of the input or the loader at the failure, for code that does not name its batch."""
    if file.tree:
        yield from _Reader(file, batch).knobs(file.tree, None)


class _Reader:
    def __init__(self, file: JobFile, batch: int | None) -> None:
        self._file, self._batch = file, batch
        self._lines = file.text.encode().split(b"\n")

    def knobs(self, node: ast.AST, side: Side | None) -> Iterator[Knob]:
        """`side` is what the names around the node suggest, as in `val_loader = DataLoader(...)`."""
        side = side_of(_surroundings(node)) or side
        for name, value in _bindings(node):
            yield from self._bound(name, value, side, node)
        if isinstance(node, ast.Call):
            yield from self._left_out(node)
            yield from self._unnamed(node, side)
        for child in ast.iter_child_nodes(node):
            yield from self.knobs(child, side)

    def _bound(self, name: str, node: ast.expr, side: Side | None, parent: ast.AST) -> Iterator[Knob]:
        variable, node = _through_lookups(node)
        value, called = _literal(node), _called(parent)
        role, side = role_of(name, value) if value else None, side_of(name) or side
        if role == "dtype" and called and called not in _LOADS_WEIGHTS:
            return  # of one tensor
        if role and variable:
            yield Knob(variable, role, value, Variable(variable), side)
        elif role:
            is_default = isinstance(parent, ast.arguments) or called in ("add_argument", "option")
            yield from self._at(node, name, role, value, side, OVERRIDABLE * is_default)
        elif value is None and name == "batch_size" and "DataLoader" in called and self._batch:
            yield from self._at(node, name, "batch", str(self._batch), side, UNNAMED)  # however it is computed

    def _unnamed(self, call: ast.Call, side: Side | None) -> Iterator[Knob]:
        """As in `torch.randn(256, 3, 224, 224)`. Knobs of one name and value are changed together."""
        if _called(call) in _MAKES_A_BATCH and self._batch:
            shapes = [each.elts for each in call.args if isinstance(each, ast.Tuple | ast.List)] or [call.args]
            if shapes[0] and _literal(shapes[0][0]) == str(self._batch):
                yield from self._at(shapes[0][0], "the batch", "batch", str(self._batch), side, UNNAMED)

    def _at(
        self, node: ast.expr, name: str, role: Role, value: str | None, side: Side | None, doubt: int
    ) -> Iterator[Knob]:
        if node.end_lineno == node.lineno:
            line = self._lines[node.lineno - 1]
            old, before = line[node.col_offset : node.end_col_offset].decode(), line[: node.col_offset].decode()
            form = old.replace(value, "{}") if value and isinstance(node, ast.Attribute | ast.Constant) else "{}"
            shown = before.lstrip() if len(before.lstrip()) <= 70 else "... " + before[-60:].rpartition(" ")[2]
            shown = re.sub(r".*[(,] ?(?=\w+ ?= ?$)", "", shown)  # of a call, the keyword is enough
            site = Site(self._file.path, node.lineno, node.col_offset, old, form if "{}" in form else "{}", shown)
            yield Knob(name, role, value, site, side, doubt=doubt)

    def _left_out(self, call: ast.Call) -> Iterator[Knob]:
        """The arguments of a trainer or an optimizer that the job leaves at their defaults."""
        called, given = _called(call), {keyword.arg for keyword in call.keywords}
        defaults: dict[str, object] = {}
        if re.fullmatch(r"\w*TrainingArguments|(?:SFT|DPO|GRPO|Reward)Config", called):
            defaults = TRAINING_ARGUMENTS
        elif called == "Trainer" and "lightning" in self._file.text and not given & {"model", "args"}:
            defaults = LIGHTNING_TRAINER
        elif called in ("Adam", "AdamW") and "fused" not in given:
            defaults = {"foreach": True}
        if None in given or call.end_lineno is None or call.end_col_offset is None:  # **options may hold any of them
            return
        first = call.keywords[0] if call.keywords else None
        line, column = (first.lineno, first.col_offset) if first else (call.end_lineno, call.end_col_offset - 1)
        has_comma = not call.args or self._lines[line - 1][:column].rstrip()[-1:] in (b",", b"")
        for name, default in defaults.items():
            if name not in given and (role := role_of(name, str(default))):
                argument = f'{name}="{{}}"' if isinstance(default, str) else f"{name}={{}}"
                form = f"{argument}, " if first or has_comma else f", {argument}"
                site = Site(self._file.path, line, column, "", form, called)
                yield Knob(name, role, str(default), site, side_of(name))


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Each name that this node gives a value."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                yield from zip(map(_name, target.elts), node.value.elts, strict=False)
            else:
                yield _name(target), node.value
    elif isinstance(node, ast.Dict):
        yield from ((_name(key), value) for key, value in zip(node.keys, node.values, strict=True) if key)
    elif isinstance(node, ast.arguments):
        positional = zip((*node.posonlyargs, *node.args)[::-1], node.defaults[::-1], strict=False)
        named = zip(node.kwonlyargs, node.kw_defaults, strict=True)
        yield from ((argument.arg, default) for argument, default in (*positional, *named) if default)
    elif isinstance(node, ast.Call):
        flags = [_name(each) for each in node.args if _name(each).startswith("--")]
        for keyword in node.keywords:
            yield flags[0] if flags and keyword.arg == "default" else keyword.arg or "", keyword.value
        if "DataLoader" in _called(node) and node.args[1:]:
            yield "batch_size", node.args[1]
        elif _called(node) == "batch" and node.args:  # of tf.data, and others like it
            yield "batch_size", node.args[0]


def _through_lookups(node: ast.expr) -> tuple[str | None, ast.expr]:
    """The default in `int(os.environ.get("NAME", 8))`, with its variable; or in `options.get("name", 8)`."""
    if isinstance(node, ast.Call):
        if _called(node) == "int" and len(node.args) == 1:
            return _through_lookups(node.args[0])
        if _called(node) in ("get", "getenv") and len(node.args) == 2:
            name = _name(node.args[0]) if isinstance(node.args[0], ast.Constant) else ""
            is_variable = "env" in ast.unparse(node.func) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
            return name if is_variable else None, node.args[1]
        if _called(node) in ("field", "Field"):
            return None, next((each.value for each in node.keywords if each.arg == "default"), node)
    return None, node.orelse if isinstance(node, ast.IfExp) and "argv" in ast.unparse(node.test) else node


def _literal(node: ast.expr) -> str | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | str):
        return str(node.value) if re.fullmatch(r"[\w-]{1,24}", str(node.value), re.ASCII) else None
    if isinstance(node, ast.Attribute) and node.attr == "float32":
        return node.attr
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        left, right = _literal(node.left) or "", _literal(node.right) or ""
        if left.isdecimal() and right.isdecimal() and (isinstance(node.op, ast.Mult | ast.Add) or int(right) < 40):
            return str(_ARITHMETIC[type(node.op)](int(left), int(right)))
    return None


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript):
        return _name(node.slice) if isinstance(node.slice, ast.Constant) else ""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else ""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _called(node: ast.AST) -> str:
    return _name(node.func) if isinstance(node, ast.Call) else ""


def _surroundings(node: ast.AST) -> str:
    if isinstance(node, ast.FunctionDef):
        return "" if node.name == "train" else node.name  # which often holds the evaluation too
    if isinstance(node, ast.Assign):
        return _name(node.targets[0]) if "DataLoader" in _called(node.value) else ""
    return " ".join(map(_name, node.args[:1])) if isinstance(node, ast.Call) and "DataLoader" in _called(node) else ""
