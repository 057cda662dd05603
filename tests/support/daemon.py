"""A stand-in for Dagster's daemon that tests advance one tick at a time."""

from contextlib import contextmanager

import dagster as dg

from quaysight.ml.common.storage.home import Home
from quaysight.pipelines.automation.arrivals import watch_inbox
from quaysight.pipelines.definitions import build_definitions
from quaysight.pipelines.deploy.instance import prepare_home


class Daemon:
    def __init__(self, home, instance):
        self.home, self.instance, self.defs = home, instance, build_definitions(str(home.root))

    def evaluate_sensor(self, sensor=watch_inbox):
        with dg.build_sensor_context(self.instance, resources={"home": self.home}) as context:
            return sensor(context)

    def process_inbox(self):
        """Run three ticks with their runs, and return the keys of the partitions that were processed."""
        processed_keys = []
        for _ in range(3):
            result = self.evaluate_sensor()
            for change in result.dynamic_partitions_requests:
                for key in change.partition_keys:
                    if isinstance(change, dg.AddDynamicPartitionsRequest):
                        self.instance.add_dynamic_partitions(change.partitions_def_name, [key])
                    else:
                        self.instance.delete_dynamic_partition(change.partitions_def_name, key)
            for request in result.run_requests:
                self.last_result = self.launch_run(request.job_name, request)
                processed_keys.append(request.partition_key)
        return processed_keys

    def launch_run(self, job, request):
        return self.defs.resolve_job_def(job).execute_in_process(
            request.run_config, self.instance, request.partition_key, raise_on_error=False, tags=request.tags
        )

    def evaluate_schedule(self):
        with dg.build_schedule_context(self.instance, resources={"home": self.home}) as context:
            return self.defs.resolve_schedule_def("nightly_draft")(context)


@contextmanager
def open_daemon(root):
    with dg.DagsterInstance.from_config(str(prepare_home(home := Home(root)))) as instance:
        (root / "settings.yaml").write_text("settle_s: 0")
        yield Daemon(home, instance)
