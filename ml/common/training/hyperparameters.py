"""Training hyperparameters and the learning-rate schedule."""

from dataclasses import dataclass

_MAX_WARMUP_STEPS = 100
_DECAY_FRACTION = 0.6
_MAX_REPORT_INTERVAL = 500
"""Steps. It bounds the work that an interrupted run loses."""


@dataclass(frozen=True)
class Hyperparameters:
    """The field names are also asset config keys and stored MLflow parameter names."""

    steps: int
    batch_size: int = 28
    learning_rate: float = 3e-3
    seed: int = 0
    devices: int = 1
    """GPUs, or CPU processes if there is no GPU. Each takes a separate batch at each step."""
    sgd_learning_rate: float | None = None
    """Overrides the draft paper's rate for the parameters that it trains with SGD."""
    muon: bool = False
    """Whether to train a paper's network with the compact presets' optimizer."""

    @property
    def report_interval(self) -> int:
        """Steps between metric reports. Validation and checkpoints use the same interval."""
        return max(1, min(_MAX_REPORT_INTERVAL, self.steps // 5))

    def get_lr_factor(self, step: int) -> float:
        """Return the learning rate's multiplier in [0, 1]: linear warm-up, plateau, then linear decay to zero."""
        warmup = (step + 1) / min(_MAX_WARMUP_STEPS, self.steps / 10 + 1)
        return min(warmup, 1.0, max(self.steps - step, 0) / (_DECAY_FRACTION * self.steps))
