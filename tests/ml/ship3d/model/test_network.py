from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.backbones.kfpn import Kfpn
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.training.hyperparameters import Hyperparameters
from quaysight.ml.common.training.task import TrainingSpec
from quaysight.ml.ship3d.detection.pose_fitting import fit_boxes3d
from quaysight.ml.ship3d.detection.predictor import ShipDetector
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera, wrap_angle
from quaysight.ml.ship3d.geometry.ground_truth import GroundTruth
from quaysight.ml.ship3d.geometry.projection import project_boxes
from quaysight.ml.ship3d.model import heads
from quaysight.ml.ship3d.model.decoding import RawDetections, RoiPrediction
from quaysight.ml.ship3d.model.network import ShipNetwork
from quaysight.ml.ship3d.model.presets import PRESETS
from quaysight.ml.ship3d.model.roi import Roi
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour
from quaysight.ml.ship3d.rendering.scene import render_frame
from quaysight.ml.ship3d.training.loss import compute_focal_loss
from quaysight.ml.ship3d.training.samples import Sample, encode_values, load_samples, render_sample, save_samples
from quaysight.ml.ship3d.training.targets import KERNEL_VARIANCES, build_targets, compute_kernel_variance
from quaysight.ml.ship3d.training.task import SHIP_TASK
from support.training import create_run

BLANK = np.zeros((8, 8, 3), np.uint8)
CAMERA = Camera(0, 0, 25, 0, -1, 1280, 720, 1800, 1800, 640, 360)


def create_ship(camera=CAMERA, range_m=900.0, off_axis=0.1, heading=1.0, length=120.0):
    bearing = np.radians(camera.pan_deg) + off_axis
    position = range_m * np.array([[np.sin(bearing), np.cos(bearing)]])
    boxes3d = Boxes3D(position, np.array([heading]), np.array([[length, length / 6, length / 4]]))
    return GroundTruth(
        camera, boxes3d, *project_boxes(boxes3d, camera), np.zeros(1), np.zeros(1, int), np.zeros((1, 3), bool), ""
    )


def create_raw_detection(values, **errors):
    expected = np.tile(heads.TYPICAL_ERRORS / 4, (1, 1))
    for name, error in errors.items():
        expected[:, getattr(heads, name)] = error
    return RawDetections(np.ones(1), values.astype(float), expected, values[:, heads.ORIENTATIONS][:, ::2])


SHIPS = st.builds(
    create_ship,
    st.builds(
        lambda k1, **pose: replace(CAMERA, distortion=(k1, 0, 0, 0, 0), **pose),
        st.floats(-0.2, 0.1),
        height_m=st.floats(8, 60),
        pan_deg=st.floats(0, 360),
        tilt_deg=st.floats(-3, 3),
        roll_deg=st.floats(-3, 3),
        fx=st.floats(1500, 2200),
    ),
    st.floats(500, 3000),
    st.floats(-0.15, 0.15),
    st.floats(0, 6.28),
    st.floats(30, 200),
)


@given(SHIPS)
def test_fit_boxes_recovers_exact_box_from_any_camera(ground_truth):
    fitted, _ = fit_boxes3d(create_raw_detection(encode_values(ground_truth)), ground_truth.camera)
    assert fitted.positions_m == pytest.approx(
        ground_truth.boxes3d.positions_m, abs=0.001 * ground_truth.boxes3d.ranges_m[0]
    )
    assert fitted.sizes_m == pytest.approx(ground_truth.boxes3d.sizes_m, rel=0.01)
    assert abs(wrap_angle(fitted.headings - ground_truth.boxes3d.headings)[0]) < 0.01


def test_fit_boxes_weights_range_by_inverse_variance():
    values = encode_values(create_ship())
    values[:, heads.LOG_DEPTH] += 0.3
    values[:, heads.LOG_SIZES] += 0.3

    def fit_range(camera=CAMERA, **errors):
        detection = create_raw_detection(values, **{"LOG_DEPTH": 0.2, "LOG_SIZES": 0.2} | errors)
        return fit_boxes3d(detection, camera)[0].ranges_m[0]

    assert fit_range() == pytest.approx(900, rel=0.005)
    assert (
        fit_range(BOTTOM_CENTRE=45, KEYPOINTS=4) > 1100 and fit_range(BOTTOM_CENTRE=45, KEYPOINTS=4, LOG_DEPTH=9) > 1100
    )
    # A wrong tilt puts this ship above the horizon. Its size still gives a range.
    assert fit_range(replace(CAMERA, tilt_deg=2), KEYPOINTS=10) == pytest.approx(900 * np.exp(0.3), rel=0.05)


@given(st.floats(400, 2000), st.floats(-0.2, 0.2), st.floats(0.3, 2.8))
def test_flip_labels_matches_mirrored_ship(range_m, off_axis, heading):
    ship, mirrored_ship = (create_ship(CAMERA, range_m, side * off_axis, side * heading) for side in (1, -1))
    assert Sample.from_frame(BLANK, ship).flip_labels(1280).values == pytest.approx(
        encode_values(mirrored_ship), abs=0.01
    )


@given(SHIPS, st.sampled_from(["compact", "rtm3d", "paper", "paper-dy"]))
def test_decoding_inverts_targets(ground_truth, name):
    sample = Sample.from_frame(BLANK, ground_truth)
    roi = Roi.from_box(ground_truth.boxes[0])
    targets = build_targets(sample, roi, PRESETS[name])
    maps = np.zeros((*targets.loss_mask.shape, sum(heads.HEADS.values())), np.float32)
    maps[..., heads.HEATMAPS] = 10 * targets.heatmap - 8
    maps[*targets.cells.T, heads.VALUES] = (targets.values - heads.VALUE_OFFSETS) / heads.VALUE_SCALES
    maps[*targets.vertex_cells.T, heads.VERTEX_OFFSET] = targets.vertex_offsets
    prediction = RoiPrediction(maps, roi, 0.5)
    values = (
        prediction.decode_pooled(0)
        if name == "compact"
        else prediction.decode_centre_cell(0, has_bottom_centre=name == "paper-dy")
    )[0]
    # Corners that fall into one cell share its offset, and without dy the bottom centre comes from the corners.
    assert len(prediction.scores) == 1 and values == pytest.approx(
        sample.values[0], abs=0.02 if name == "compact" else 8
    )
    if name == "paper":
        expected = ground_truth.camera.compute_pixel_distances(
            ground_truth.camera.project_points(ground_truth.boxes3d.bottom_centres)
        )
        assert targets.values[:, heads.BOTTOM_CENTRE] * 10 / roi.zoom == pytest.approx(expected, abs=3)
    assert targets.weights[:, heads.BOTTOM_CENTRE].any() == (name != "rtm3d")


def test_roi_extract_matches_frame_to_roi():
    image = np.zeros((400, 800, 3), np.uint8)
    image[112:128, 330:390] = 255
    image = cv2.GaussianBlur(image, (0, 0), 4)
    for roi in (Roi.from_box(np.array([290, 95, 430, 150])), Roi((256, 128), (0.3, 0.3), (7, 3))):
        tile, (gain, shift) = roi.extract(Pyramid(image))[..., 0] * 1.0, roi.frame_to_roi
        tile[:, int(790 * gain[0] + shift[0]) :] = tile[int(390 * gain[1] + shift[1]) :] = 0
        centroid = [(tile.sum(axis) @ (np.arange(tile.shape[1 - axis]) + 0.5)) / tile.sum() for axis in (0, 1)]
        assert centroid == pytest.approx(np.array([360, 120]) * gain[:2] + shift[:2], abs=0.06)


@given(SHIPS)
def test_flip_maps_matches_targets_of_flipped_image(ground_truth):
    sample, box = Sample.from_frame(BLANK, ground_truth), ground_truth.boxes[0] + (0, 0, 1.3, 0)
    flipped = np.array([1280 - box[2], box[1], 1280 - box[0], box[3]])
    maps = []
    for variant_sample, roi in ((sample, Roi.from_box(box)), (sample.flip_labels(1280), Roi.from_box(flipped))):
        targets = build_targets(variant_sample, roi, PRESETS["compact"])
        maps.append(np.zeros((12, 24, sum(heads.HEADS.values()))))
        maps[-1][*targets.cells.T, heads.VALUES] = (targets.values - heads.VALUE_OFFSETS) / heads.VALUE_SCALES
    assert heads.flip_maps(maps[0])[5:7, 11:13] == pytest.approx(maps[1][5:7, 11:13], abs=0.01)


def test_targets_ignore_background_in_incomplete_frames():
    ground_truth, roi = create_ship(), Roi((640, 352), (0.5, 0.5), (0, 0))
    assert build_targets(Sample.from_frame(BLANK, ground_truth), roi, PRESETS["compact"]).loss_mask.all()
    targets = build_targets(
        Sample.from_frame(BLANK, replace(ground_truth, complete=False, assumed=np.ones((1, 3), bool))),
        roi,
        PRESETS["compact"],
    )
    assert 0 < targets.loss_mask.sum() == len(targets.cells)
    assert not targets.weights[:, heads.LOG_SIZES].any() and targets.weights[:, heads.BOTTOM_CENTRE].all()


def test_kernel_focal_loss_and_kfpn_match_paper():
    assert compute_kernel_variance(np.array([0, 1000]), 1000) == pytest.approx(KERNEL_VARIANCES) == (3, 19)
    loss = compute_focal_loss(torch.logit(torch.tensor([0.8, 0.3])), torch.tensor([1, 0.5]), torch.ones(2))
    assert float(loss) == pytest.approx(-(0.2**2) * np.log(0.8) - 0.5**4 * 0.3**2 * np.log(0.7))
    pyramid, scales = Kfpn([8, 4]), [torch.randn(1, 8, 1, 1), torch.randn(1, 4, 2, 2)]
    stacked = torch.stack([pyramid.narrow[0](scales[0]).expand(1, 4, 2, 2), scales[1]])
    torch.testing.assert_close(pyramid(scales), (stacked * stacked.softmax(0)).sum(0))


def test_paper_preset_matches_paper_shapes():
    network = ShipNetwork(PRESETS["paper"]).eval()
    assert network(torch.zeros(1, 64, 96, 3, dtype=torch.uint8)).shape[1:3] == (16, 24)
    assert [step.out_channels for step in network.backbone.steps][1:] == [256, 128, 64]
    assert sorted(head.out_features for head in network.heads[:-1]) == sorted([1, 9, 18, 2, 2, 3, 8, 1, 2, 2])


@pytest.mark.parametrize("size", ["small", "light"])
def test_reduced_presets_keep_stride_and_heads(size):
    full, reduced = (ShipNetwork(PRESETS[name]).eval() for name in ("paper", f"paper-{size}"))
    pixels = torch.zeros(1, 64, 96, 3, dtype=torch.uint8)
    assert reduced(pixels).shape == full(pixels).shape and len(reduced.heads) == len(full.heads)


def test_renderer_is_seeded_and_boxes_enclose_ships():
    for seed in range(6):
        (rgb, ground_truth), (repeated, _) = (render_frame(sample_harbour(seed, ScenePurpose.TEST)) for _ in range(2))
        corners = ground_truth.camera.project_points(ground_truth.boxes3d.transform_points())
        assert np.array_equal(rgb, repeated)
        assert ((ground_truth.boxes3d.ranges_m >= 200) & (ground_truth.boxes3d.ranges_m <= 3000)).all()
        assert (ground_truth.boxes[:, :2] > corners.min(1) - 4).all()
        assert (ground_truth.boxes[:, 2:] < corners.max(1) + 4).all()
    assert sample_harbour(0, ScenePurpose.TEST).camera != sample_harbour(0, ScenePurpose.TRAINING).camera


def test_sample_cache_round_trips(tmp_path):
    save_samples([sample := render_sample(3)], tmp_path / "a.parquet")
    [loaded] = load_samples(tmp_path / "a.parquet")
    assert loaded.jpeg == sample.jpeg and np.array_equal(loaded.values, sample.values)


def test_train_model_learns_and_exports(tmp_path, offline):
    spec = TrainingSpec("compact", Hyperparameters(25, batch_size=2), rendered_count=2)
    directory = SHIP_TASK.train_model(spec, [], [], run := create_run(tmp_path / "work"), tmp_path / "models")
    assert run.logger.metrics[25]["train_main_centre_loss"] < run.logger.metrics[5]["train_main_centre_loss"]
    pixels = np.random.default_rng(0).integers(0, 255, (1, 64, 96, 3), np.uint8)
    with torch.no_grad():
        expected = SHIP_TASK.load_network(directory)(torch.from_numpy(pixels)).numpy()
    assert ShipDetector.load(directory, exact=True).runtime(pixels)[0] == pytest.approx(expected, abs=0.01, rel=0.001)


def test_shipped_model_matches_its_card():
    directory = SHIPPED_MODELS["ships"]
    assert ModelCard.read(directory).version == SHIP_TASK.compute_version(SHIP_TASK.load_network(directory), "compact")
    assert sum(file.stat().st_size for file in directory.iterdir()) < 15e6
    assert b"site-packages" not in (directory / "graph.onnx").read_bytes()
