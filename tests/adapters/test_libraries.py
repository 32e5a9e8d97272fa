"""We agree with timm, torchvision and torch about their networks."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch import nn
from torch.nn.utils import prune

from cl_core import Experiment, InputError, Learner, data, run, sweep
from cl_core.data import Framing
from cl_core.study import weights
from cl_core.study.store import Store
from cl_core.study.sweep.run import plan
from helpers import write_photos

BLOCKS = np.random.default_rng(0).integers(0, 256, (12, 16, 3), dtype=np.uint8)
PHOTO = Image.fromarray(BLOCKS.repeat(20, 0).repeat(20, 1))
GREY = np.random.default_rng(0).integers(0, 256, (40, 1, 8, 8), np.uint8), np.arange(40) % 2


@pytest.fixture
def timm(monkeypatch):
    timm = pytest.importorskip("timm")
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda n, **k: create(n, **k | {"pretrained": False}))
    yield timm
    weights.weights_digest.cache_clear()


def shown(backbone):
    """What the network is given for the photo."""
    learner = Learner("er", backbone, freeze=True, memory=1)
    learner.observe(PHOTO, "a")
    return learner.state.standardise(learner.state.memory.x)[0]


def test_every_kind_of_crop_is_timms(timm):
    configs = {name: timm.get_pretrained_cfg(name) for name in timm.list_pretrained()}
    kinds = {(c.crop_mode, c.crop_pct > 1, c.interpolation): name for name, c in configs.items()}
    assert {"center", "squash", "border"} <= {mode for mode, *_ in kinds}
    for name in kinds.values():
        framing = Framing.of(f"timm/{name}")
        own = timm.data.resolve_data_config({"img_size": framing.size}, configs[name].to_dict())
        theirs = timm.data.create_transform(**own, normalize=False)(PHOTO)
        assert np.array_equal(framing.apply(PHOTO), theirs.permute(1, 2, 0)), name


@pytest.mark.parametrize("wrap", [lambda m: m, nn.Sequential, nn.DataParallel, lambda m: lambda: m])
def test_a_timm_module_is_shown_what_timm_shows_it(timm, wrap):
    network = timm.create_model("test_resnet")
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(network))(PHOTO)
    assert torch.allclose(shown(wrap(network)), theirs, atol=1e-5)


@pytest.mark.parametrize("part", [lambda m: m, lambda m: m.features])
def test_a_torchvision_module_is_shown_what_its_weights_were(part):
    theirs = torchvision.models.SqueezeNet1_1_Weights.DEFAULT.transforms()(PHOTO)
    assert torch.allclose(shown(part(torchvision.models.squeezenet1_1())), theirs, atol=1e-5)


def test_a_folder_is_read_for_a_module_as_for_its_name(timm, home):
    write_photos(home / "photos", count=3)
    name, module = "timm/test_resnet", timm.create_model("test_resnet")
    assert len({Experiment("./photos", backbone=b).data().fingerprint for b in (name, module)}) == 1


def test_a_module_is_fine_tuned_only_if_it_has_learned(timm):
    network = timm.create_model("test_resnet")
    for optimiser, side in [("sgd", None), ("fine-tune", 112)]:
        settings = Experiment(backbone=network).settings()
        assert (settings["optimiser"], settings["image_size"]) == (optimiser, side)
        assert Learner("er", network).training.optimiser == optimiser
        assert Learner("er", lambda: network).training.optimiser == optimiser
        nn.init.normal_(network.bn1.weight)


def test_a_network_without_normalising_layers_is_known_by_its_biases():
    network = pytest.importorskip("torchvision").models.squeezenet1_1()
    assert Learner("er", network).training.optimiser == "sgd"
    nn.init.constant_(network.features[0].bias, 0.5)
    assert Learner("er", network).training.optimiser == "fine-tune"


@pytest.mark.parametrize(
    ("name", "size"),
    [("eca_halonext26ts", None), ("lambda_resnet26t", 112), ("maxvit_rmlp_pico_rw_256", 112)],
)
def test_a_network_gets_the_next_size_that_it_takes(timm, name, size):
    learner = Learner("slda", f"timm/{name}", image_size=size)
    learner.observe(PHOTO, "a")
    assert learner.predict(PHOTO) == "a"


def test_swin_keeps_its_windows(timm):
    swin = timm.create_model("swin_tiny_patch4_window7_224", depths=(1, 1), num_heads=(1, 1))
    learner = Learner("slda", swin, image_size=112)
    learner.observe(PHOTO, "a")
    name = "layers.0.blocks.0.attn.relative_position_bias_table"
    assert torch.equal(learner.state.extractor[1].get_parameter(name), swin.get_parameter(name))


@pytest.mark.parametrize("named", [True, False])
def test_a_learner_from_before_frames_and_sizes_as_it_did(timm, named):
    backbone = "timm/test_resnet" if named else timm.create_model("test_resnet")
    learner = Learner("er", backbone, memory=9, freeze=True, image_size=32)
    learner.observe(np.zeros((1, 3, 32, 32), np.uint8), ["a"])
    learner.save("old.pt")
    contents = torch.load("old.pt")
    del contents["learner"]["follows_library"]
    contents["settings"]["image_size"] = None
    torch.save(contents, "old.pt")
    Learner.load("old.pt", backbone=backbone).save("again.pt")
    (loaded := Learner.load("again.pt", backbone=backbone)).observe(PHOTO, "a")
    own = timm.get_pretrained_cfg("test_resnet").to_dict()
    then = Framing(32, own["crop_pct"], own["interpolation"]) if named else Framing(32)
    assert np.array_equal(loaded.state.memory.x[1].permute(1, 2, 0), then.apply(PHOTO))
    assert loaded.recipe.image_size is None


def test_without_the_hub_the_way_out_is_named(timm, monkeypatch):
    def unreachable(*_, **__):
        raise OSError("No route.")

    monkeypatch.setattr(timm, "create_model", unreachable)
    with pytest.raises(InputError, match=r"No route.*checkpoint_path"):
        Learner("slda", "timm/test_resnet").observe(PHOTO, "a")


@pytest.mark.filterwarnings("ignore:.*chance")
def test_a_record_names_timms_version(timm):
    result = run(Experiment(data.read(GREY), "slda", backbone="timm/test_resnet", image_size=16))
    assert result.record["provenance"]["versions"]["timm"] == timm.__version__


def test_only_runs_that_had_other_statistics_get_another_key(timm):
    def mended(backbone, **settings):
        return Experiment(backbone=backbone, **settings).config().get("mended")

    squeezenet = torchvision.models.squeezenet1_1
    assert mended(squeezenet()) == mended(squeezenet) == ["mean"]
    assert not mended(squeezenet(), mean=[0], std=[1])
    assert not mended(timm.create_model("test_resnet"))


@pytest.mark.parametrize("method", ["er+even", "mkd", "lucir"])
def test_a_pruned_module_learns_is_exported_and_stays_pruned(method):
    layer = prune.l1_unstructured(nn.Conv2d(1, 8, 3), "weight", 0.5)
    learner = Learner(method, nn.Sequential(layer, nn.ReLU()))
    for _ in range(2):
        learner.observe(*GREY)
    (exported := learner.export())(torch.from_numpy(GREY[0]))
    learned = next(part for part in exported.modules() if isinstance(part, nn.Conv2d)).weight
    assert torch.equal(learned == 0, layer.weight == 0) and not torch.equal(learned, layer.weight)


@pytest.mark.parametrize("allowed", ["highest", "high"])
def test_torchs_own_flags_work_inside_a_run_and_come_back(allowed):
    class Network(nn.Conv2d):
        def forward(self, x):
            with torch.backends.cudnn.flags(enabled=False):
                x = super().forward(x)
            assert not (torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)
            return x

    def exported():
        torch.export.export(nn.ReLU(), (torch.ones(1),))
        return Network(1, 4, 3)

    torch.set_float32_matmul_precision(allowed)
    try:
        run(Experiment(data.read(GREY), backbone=exported, probes=1))
        assert torch.backends.cudnn.allow_tf32 and torch.get_float32_matmul_precision() == allowed
    finally:
        torch.set_float32_matmul_precision("highest")


def from_a_file():
    network = nn.Sequential(nn.Flatten(), nn.Linear(64, 4))
    network.load_state_dict(torch.load("best.pt"))
    return network


def test_a_function_is_keyed_by_the_weights_that_it_loads_and_by_no_others():
    def at_random():
        network = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2))
        network.noise = torch.from_numpy(np.random.rand(3))
        return network

    assert "weights" not in Experiment(backbone=at_random).config()
    found, planned = set(), Experiment(data.read(GREY), backbone=from_a_file)
    for _ in range(2):
        torch.save(nn.Sequential(nn.Flatten(), nn.Linear(64, 4)).state_dict(), "best.pt")
        found |= {planned.key(), planned.key()}
    assert len(found) == 2


def test_a_sweep_tries_a_function_out_once_for_all_its_keys(home):
    def network():
        with Path("calls").open("a", encoding="utf-8") as log:
            log.write("x")
        return nn.Flatten()

    plan([Experiment(backbone=network, seed=seed) for seed in range(5)], Store("store"))
    # Once to see whether it is pretrained, and under two seeds to find the weights that it loads.
    assert Path("calls").read_text("utf-8") == "xxx"


class ReadsAsItGoes(nn.Module):
    def forward(self, x):
        with Path("passes").open("a", encoding="utf-8") as log:
            log.write("x" * (len(x) > 1))
        return x.flatten(1) * float(np.loadtxt("gain"))


@pytest.mark.filterwarnings("ignore:.*chance")
def test_a_forced_sweep_computes_the_features_again_and_once():
    toy = data.read(((GREY[0] // 2 + 128 * GREY[1].reshape(-1, 1, 1, 1)).astype(np.uint8), GREY[1]))
    grid = [Experiment(toy, "slda", seed=s, backbone=ReadsAsItGoes(), probes=0) for s in (0, 1)]
    Path("gain").write_text("0", "utf-8")
    assert sweep(grid, 1)["accuracy"].max() <= 50
    passes = Path("passes").stat().st_size
    Path("gain").write_text("1", "utf-8")
    assert sweep(grid, 1, force=True)["accuracy"].min() == 100
    assert Path("passes").stat().st_size == 2 * passes
