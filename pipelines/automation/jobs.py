"""The jobs: one for each stage, and one for all the stages of a new visit or recording."""

import dagster as dg

from quaysight.assets.draft import ablation, evaluation, ingestion, readings, surveys, training
from quaysight.assets.ship3d import ablation as ship_ablation
from quaysight.assets.ship3d import ais, camera, detections, labels
from quaysight.assets.ship3d import training as ship_training
from quaysight.pipelines.automation.cluster import QUEUE_TAG

_INGEST_VISIT = [ingestion.ingest_capture_files, ingestion.ingest_annotation_files, ingestion.register_nir_bands]
_READ = [readings.read_drafts, surveys.calculate_surveys]
_INGEST_RECORDING = [ais.ingest_ais_logs, ais.build_ais_tracks, camera.ingest_footage, camera.calibrate_camera]
_LABEL = [labels.build_ais_labels, labels.refine_labels, labels.export_labels]
_DETECT = [detections.detect_ships, detections.smooth_ship_tracks]
_TRAIN_DRAFT = [training.build_draft_dataset, training.train_draft_model]
_TRAIN_DRAFT += [evaluation.evaluate_draft_model, evaluation.promote_draft_model]
_TRAIN_SHIPS = [ship_training.build_ship_dataset, ship_training.train_ship_model]
_TRAIN_SHIPS += [ship_training.evaluate_ship_model, ship_training.promote_ship_model]
_COMPARE_DRAFT = [training.build_draft_dataset, ablation.run_draft_ablation]
_COMPARE_SHIPS = [ship_training.build_ship_dataset, ship_ablation.run_ship_ablation]

_JOB_SPECS = {
    "process_visit": (_INGEST_VISIT + _READ, "Ingests and reads one visit."),
    "ingest_visit": (_INGEST_VISIT, "Ingests one visit's images and labels, and registers its NIR bands."),
    "read_visit": (_READ, "Reads one ingested visit's drafts, and calculates its surveys."),
    "train_draft": (_TRAIN_DRAFT, "Trains on every ingested visit, and promotes the model if it is no worse."),
    "process_recording": (_INGEST_RECORDING + _LABEL + _DETECT, "Ingests and labels one recording, and detects ships."),
    "ingest_recording": (_INGEST_RECORDING, "Ingests one recording's AIS logs, footage and camera file."),
    "label_recording": (_LABEL, "Labels one ingested recording from AIS and from people's corrections."),
    "detect_recording": (_DETECT, "Detects and tracks the ships in one ingested recording."),
    "train_ships": (_TRAIN_SHIPS, "Trains on every labelled recording, and promotes the model if it is no worse."),
    "compare_draft": (_COMPARE_DRAFT, "Reruns the draft paper's comparisons."),
    "compare_ships": (_COMPARE_SHIPS, "Reruns the ship paper's comparison."),
}

STEPS = {name: [asset.op.name for asset in assets] for name, (assets, _) in _JOB_SPECS.items()}
"""Each job's op names, which are also the keys of `ops` in settings.yaml."""

# A comparison may run on rendered scenes alone.
_NEEDS_LABELS = dg.AssetSelection.checks(
    *(dg.AssetCheckKey(dg.AssetKey(name), "not_empty") for name in ("draft_dataset", "ship_dataset"))
)
JOBS = {
    name: dg.define_asset_job(
        name,
        dg.AssetSelection.assets(*assets) - _NEEDS_LABELS if name.startswith("compare") else assets,
        description=description,
        tags={QUEUE_TAG: "training" if name.startswith(("train", "compare")) else "reading"},
    )
    for name, (assets, description) in _JOB_SPECS.items()
}
