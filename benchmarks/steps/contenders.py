"""Our training step and PyTorch's. Each lives in a process of its own, which gives its peak memory."""

import time
from typing import Any

import jax
import numpy as np

from benchmarks.steps.cases import CLASSES, Case
from gesture_jax.cli import keep_freed_memory
from gesture_jax.models.classifier import Classifier
from gesture_jax.training import timing
from gesture_jax.training.program import TrainingStep
from gesture_jax.training.sharding import make_mesh
from gesture_jax.training.step import Batch, Classification, Metrics


def _with_logits(outputs: Any, batch: Batch) -> Metrics:
    return Classification()(outputs, batch) | {"logits": outputs[0]}


class Ours:
    def __init__(self, case: Case) -> None:
        keep_freed_memory()
        self.device = jax.devices()[0].device_kind
        self.dtype = "float32" if self.device == "cpu" else "bfloat16"
        program = TrainingStep(
            model=Classifier(case.module(self.dtype)),
            example=jax.ShapeDtypeStruct(case.shape, np.uint8 if len(case.shape) > 2 else np.float32),
            schedule=case.schedule(self.device == "cpu"),
            mesh=make_mesh(),
            objective=_with_logits,
        )
        self.step = timing.Stepper(program, CLASSES)

    def start(self) -> tuple[str, dict, Batch]:
        """The device, the network's variables and the batch, for the peers to start from."""
        variables = {
            name: tree["network"] for name, tree in self.step.state.variables.items() if name != "scaling"
        }
        return self.device, *jax.device_get((variables, self.step.batch))

    def warm_up(self) -> tuple[float, np.ndarray]:
        """The seconds of compilation, and the first step's logits."""
        return self.step.compile(), np.array(self.step()["logits"])

    def seconds(self, duration: float) -> float:
        return self.step.seconds(duration)

    def peak_memory(self) -> int:
        return timing.peak_memory()

    def matrix_rate(self) -> float:
        return timing.matrix_rate(self.dtype)


class Torch:
    """Channels last, a fused optimiser, cuDNN autotuning, and on a GPU bfloat16 autocast."""

    def __init__(self, case: Case, compiled: bool, device: str, variables: dict, batch: Batch) -> None:
        import torch

        from benchmarks.steps.peers import twin

        keep_freed_memory()
        torch.backends.cudnn.benchmark = True
        self.gpu, self.schedule = device != "cpu", case.schedule(device == "cpu")
        where = "cuda" if self.gpu else "cpu"
        self.input = torch.tensor(batch["input"], device=where)
        self.label = torch.tensor(batch["label"], device=where).long()
        self.model = twin(case.module("float32"), variables, self.input[:2].float())
        self.trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        options: dict[str, Any] = {
            "lr": self.schedule.learning_rate,
            "weight_decay": self.schedule.weight_decay,
            "fused": True,
        }
        self.optimizer = (
            torch.optim.SGD(self.trained, momentum=0.9, **options)
            if case.optimizer == "sgd"
            else torch.optim.AdamW(self.trained, **options)
        )

        def forward(x: torch.Tensor, label: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            with torch.autocast(where, torch.bfloat16, enabled=self.gpu):
                logits = self.model(x if x.is_floating_point() else (x - 127.5) / 64)
                return torch.nn.functional.cross_entropy(logits, label), logits.detach()

        self.torch, self.forward = torch, torch.compile(forward) if compiled else forward

    def step(self) -> Any:
        self.optimizer.zero_grad()
        loss, logits = self.forward(self.input, self.label)
        loss.backward()
        if self.schedule.clip_norm:
            self.torch.nn.utils.clip_grad_norm_(self.trained, self.schedule.clip_norm, foreach=True)
        self.optimizer.step()
        return logits

    def warm_up(self) -> tuple[float, np.ndarray]:
        """The seconds by which the first step is longer than the second, and its logits."""
        start = time.perf_counter()
        logits = self.step().float().cpu().numpy()
        first = time.perf_counter() - start
        if self.gpu:  # autotuning tries large workspaces
            self.torch.cuda.empty_cache()
            self.torch.cuda.reset_peak_memory_stats()
        return max(first - self.seconds(0), 0), logits

    def seconds(self, duration: float) -> float:
        return timing.seconds_each(self.step, lambda logits: logits.cpu(), duration)

    def peak_memory(self) -> int:
        return self.torch.cuda.max_memory_allocated() if self.gpu else timing.peak_memory()

    def flops(self) -> int:
        """Of a step's convolutions and matrix products, counted from the layers' definitions."""
        nn = self.torch.nn
        counts: list[int] = []

        def count(layer: Any, inputs: Any, output: Any) -> None:
            weights = sum(tensor.numel() for tensor in layer.parameters() if tensor.ndim > 1)
            output = output[0] if isinstance(layer, nn.LSTM) else output
            places = output.numel() // output.shape[-1 if output.ndim < 4 else 1]
            counts.append(2 * weights * places * (3 if counts or isinstance(layer, nn.LSTM) else 2))

        layers = [
            m for m in self.model.modules() if isinstance(m, nn.Conv2d | nn.Conv3d | nn.Linear | nn.LSTM)
        ]
        hooks = [layer.register_forward_hook(count) for layer in layers]
        with self.torch.no_grad():
            self.model(self.input.float())
        for hook in hooks:
            hook.remove()
        return sum(counts)
