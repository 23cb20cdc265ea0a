"""What a PyTorch module has besides its state_dict: which weights train, and the mode of each part."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._protocol import Epoch, PipeError, Rank


def modules_among(objects: Mapping[str, Any]) -> dict[str, Any]:
    torch = sys.modules.get("torch")
    return {name: each for name, each in objects.items() if torch and isinstance(each, torch.nn.Module)}


class Modules:
    def __init__(self, objects: Mapping[str, Any], rank: Rank) -> None:
        modules = modules_among(objects)
        self._rank = rank
        self._parts: dict[str, Any] = {}
        self._weights: dict[str, Any] = {}
        for name, module in modules.items():
            prefix = name if len(modules) > 1 else ""
            self._parts.update(module.named_modules(prefix=prefix))
            self._weights.update(module.named_parameters(prefix=prefix))

    def _path(self, folder: Path) -> Path:
        return folder / self._rank.file("modules", ".json")

    def save(self, epoch: Epoch) -> None:
        frozen = [name for name, weight in self._weights.items() if not weight.requires_grad]
        evaluating = [name for name, part in self._parts.items() if not part.training]
        if self._parts:
            self._path(epoch.target).write_text(json.dumps({"frozen": frozen, "evaluating": evaluating}))

    def restore(self, epoch: Epoch) -> None:
        """The epoch's rules are laid over what the epoch before it left."""
        if epoch.source and self._parts:
            saved = {
                kind: set(names) for kind, names in json.loads(self._path(epoch.source).read_bytes()).items()
            }
            for name, part in self._parts.items():
                part.training = name not in saved["evaluating"]
            for name, weight in self._weights.items():
                weight.requires_grad_(name not in saved["frozen"])
        for rule in epoch._rules if self._weights else []:
            if not any(map(rule.matches, self._weights)):
                names = ", ".join(list(self._weights)[:20])
                raise PipeError(f'The pattern "{rule.pattern}" matches no weight. The weights are: {names}.')
        for name, weight in self._weights.items():
            weight.requires_grad_(not epoch.is_frozen(name, not weight.requires_grad))
            # A new process would have none.
            weight.grad = None
