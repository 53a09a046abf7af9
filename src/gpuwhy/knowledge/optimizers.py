"""What optimizers keep for each trained weight. From torch/optim, 2.13.0, and the bitsandbytes docs."""

import re

from gpuwhy.model.census import Optimizer

# Copies of the weights, by the class's name. The first that matches holds.
_COPIES = (
    (r"Adafactor|Lomo", 0),
    (r"Adam|Lamb|LAMB|Adadelta|Rprop", 2),
    (r"RMSprop|Adagrad|ASGD|Lion|Muon", 1),
)


def state_bytes(optimizer: Optimizer) -> int:
    copies = next((count for pattern, count in _COPIES if re.search(pattern, optimizer.class_name)), 0)
    extras = {"amsgrad", "centered", *(["momentum"] if re.search("SGD|RMSprop", optimizer.class_name) else [])}
    copies += len(extras.intersection(optimizer.options))
    return copies * (optimizer.parameters if "8bit" in optimizer.class_name else optimizer.parameter_bytes)


def step_bytes(optimizer: Optimizer) -> int:
    """On a GPU, PyTorch's own work on all the weights at once, which takes one more copy of them."""
    is_foreach = not {"fused", "no_foreach"}.intersection(optimizer.options)
    has_copy = re.fullmatch(r"(?:[NR]?Adam(?:W|ax)?|Adadelta|RMSprop|Adagrad)", optimizer.class_name)
    return optimizer.parameter_bytes if is_foreach and has_copy else 0
