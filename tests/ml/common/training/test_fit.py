import pickle
import subprocess
import sys

import pytest
import torch

from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.draft.training.task import DRAFT_TASK
from quaysight.ml.ship3d.training.task import SHIP_TASK
from support.training import create_run


@pytest.fixture(scope="module")
def tiles():
    return list(DRAFT_TASK.render_examples(range(6)))


def fit_weights(tiles, hyperparameters, run, preset="compact", validate=True):
    torch.manual_seed(0)
    network = DRAFT_TASK.build_network(preset)
    DRAFT_TASK.fit_network(network, tiles, tiles[:2] if validate else [], hyperparameters, run)
    return network.state_dict()


@pytest.mark.parametrize(
    ("preset", "steps", "validate", "report_steps"),
    [("compact", 11, True, [6, 8, 10, 11]), ("concat18-yolov8-upernet-together-narrow", 3, False, [2, 3])],
)
def test_fit_resumes_to_same_weights(tiles, tmp_path, preset, steps, validate, report_steps):
    def fit_run(run):
        return fit_weights(tiles, Hyperparameters(steps, 2, 1e-3), run, preset, validate)

    with pytest.raises(InterruptedError):
        fit_run(create_run(tmp_path / "a", interrupt_step=report_steps[0]))
    resumed = fit_run(run := create_run(tmp_path / "a"))
    assert list(run.logger.metrics) == report_steps
    assert all(("val_total_loss" in metrics) == validate for metrics in run.logger.metrics.values())
    torch.testing.assert_close(resumed, fit_run(create_run(tmp_path / "b")), rtol=0, atol=0)
    torch.testing.assert_close(fit_run(create_run(tmp_path / "a")), resumed, rtol=0, atol=0)


@pytest.mark.extended
def test_fit_on_two_devices_uses_separate_batches_and_logs_to_mlflow(tiles, tmp_path):
    tracking = MlflowExperiment(Home(tmp_path / "a?b%25"), "draft")
    with tracking.start_run({"devices": 2}, lambda message: None) as run:
        distributed = fit_weights(tiles, Hyperparameters(3, 2, devices=2), run)["water.weight"]
    single = fit_weights(tiles, Hyperparameters(3, 2), create_run(tmp_path / "single"))["water.weight"]
    torch.manual_seed(0)
    initial = DRAFT_TASK.build_network("compact").water.weight
    assert not torch.allclose(distributed, single, atol=1e-4) and not torch.equal(distributed, initial)
    for name in ("train_total_loss", "val_total_loss", "learning_rate", "steps_per_second", "data_wait_share"):
        assert list(tracking.get_metric_history(run.run_id, name)) == [1, 2, 3]


@pytest.mark.parametrize("task", [DRAFT_TASK, SHIP_TASK], ids=["draft", "ships"])
def test_batches_are_equal_after_pickling(task):
    examples = list(task.render_examples(range(2)))
    datamodule = task.datamodule_class(examples, [], task.presets["compact"], Hyperparameters(2, 2))
    batches = datamodule.create_training_batches(range(2), seed=3)
    torch.testing.assert_close(vars(pickle.loads(pickle.dumps(batches))[1]), vars(batches[1]))


LOADER_SCRIPT = """
import torch
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.ship3d.training.task import SHIP_TASK

examples = list(SHIP_TASK.render_examples(range(1)))
datamodule = SHIP_TASK.datamodule_class(examples, [], SHIP_TASK.presets["compact"], Hyperparameters(1, 2))
batches = datamodule.create_training_batches(range(1), seed=3)
[batch] = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=1)
torch.testing.assert_close(vars(batch), vars(batches[0]))
"""


@pytest.mark.extended
def test_batches_are_equal_in_loader_worker():
    """Runs in its own process: after a loader worker, a later test's subprocess crashed the pytest process."""
    result = subprocess.run([sys.executable, "-c", LOADER_SCRIPT], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
