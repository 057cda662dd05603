"""Training on several devices of one machine, with one process for each."""

import os
import sys
from pathlib import Path

import torch
from lightning.pytorch.strategies import DDPStrategy


class LocalDdpStrategy(DDPStrategy):
    """DDP with a file rendezvous in `directory`. Lightning's default opens a TCP port on every interface."""

    def __init__(self, directory: Path) -> None:
        # A batch with no water labels leaves the decoder's parameters unused.
        super().__init__(start_method="spawn", find_unused_parameters=True)
        self.store_path = directory.absolute() / "ddp"
        directory.mkdir(parents=True, exist_ok=True)
        self.store_path.unlink(missing_ok=True)

    def setup_distributed(self) -> None:
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        self.set_world_ranks()
        torch.distributed.init_process_group(
            "nccl" if self.root_device.type == "cuda" else "gloo",
            store=torch.distributed.FileStore(str(self.store_path), self.world_size),  # type: ignore[attr-defined]
            rank=self.global_rank,
            world_size=self.world_size,
        )
        super().setup_distributed()
