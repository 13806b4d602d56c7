import io
import json
import shutil
import unicodedata
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch
from PIL import Image

from pgu_app.attack.painter import Painter
from pgu_app.demo.world import illustrate
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.images.image_sets import read_set
from pgu_app.images.listing import Item
from pgu_app.images.pictures import read_picture
from pgu_app.models import cached_images
from pgu_app.models.cached_images import to_pictures
from pgu_app.models.runtime import generator
from pgu_app.study.attacking import prepare_attack
from pgu_app.study.preparing import prepare_study
from pgu_app.study.runner import run_study
from tests import producers
from tests.studies import DEMO, load, quick_study

CAPTIONS = {"2.PNG": 'a café, "open"', "10.jpg": "an egg; boiled"}
ROWS = list(CAPTIONS.items())
CSV = 'file_name,text\n2.PNG,"a café, ""open"""\n10.jpg,an egg; boiled\n'
LAYOUTS = {
    "jsonl": {
        "metadata.jsonl": "\n\n".join(json.dumps({"file_name": n, "prompt": [t]}) for n, t in ROWS)
    },
    "csv": {"metadata.csv": CSV},
    "spreadsheet": {
        "Metadata.CSV": "\ufeffsep=;\r\nMy images;;\r\nText ;File name;\r\n"
        '"a café, ""open""";.\\2.png;\r\n'
        ';;\r\n"an egg; boiled";10.JPG;\r\n'
    },
    "another name": {"captions.csv": CSV.replace("file_name,text", "image,caption")},
    "no header": {"labels.tsv": '2.PNG\t"a café, ""open"""\n10.jpg\tan egg; boiled\n'},
    "list": {"metadata.json": json.dumps([{"file_name": n, "text": t} for n, t in ROWS], indent=1)},
    "mapping": {"captions.json": json.dumps(CAPTIONS)},
    "kohya": {"metadata.json": json.dumps({n.split(".")[0]: {"caption": t} for n, t in ROWS})},
    "a folder": {f"captions/{n.split('.')[0]}.txt": t for n, t in ROWS},
    "sidecars": {"2.txt": '\ufeffa café, "open"\r\nsecond line', "10.caption": "an egg; boiled\n"},
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def captions(source, per_stage=50, most=10):
    stages = read_set(source, per_stage, most).stages
    return {
        stage: [(item.path.name, item.caption) for item in items] for stage, items in stages.items()
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_captions_from_a_folder_and_a_zip(tmp_path, layout):
    files = dict.fromkeys(CAPTIONS, "") | LAYOUTS[layout] | {"._2.PNG": "", "Thumbs.db": ""}
    write(tmp_path / "set" / "My pictures", files)
    write(tmp_path / "set", {"__MACOSX/My pictures/._10.jpg": "", ".DS_Store": ""})
    archive = tmp_path / shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    assert captions(tmp_path / "set") == captions(archive) == {"images 1–2": ROWS}


def test_a_folder_is_a_stage_and_names_its_images(tmp_path):
    names = [
        "train/10_sks dog/a.png",
        "train/2 golf_cart/b.png",
        "train/moon/c.png",
        "test/moon/d.png",
    ]
    assert captions(write(tmp_path, dict.fromkeys(names, ""))) == {
        "2 golf_cart": [("b.png", "golf cart")],
        "10_sks dog": [("a.png", "sks dog")],
        "moon": [("c.png", "moon")],
    }


def test_rows_keep_their_order_and_every_image_is_used(tmp_path):
    names = [unicodedata.normalize("NFD", f"é{i}.png") for i in range(7, 0, -1)]
    table = "file_name,text\n" + "".join(f"é{i}.png,a\n" for i in range(7, 0, -1))
    write(tmp_path, dict.fromkeys(names, "") | {"metadata.csv": table})
    for per_stage, most, sizes in [(3, 10, [3, 3, 1]), (1, 2, [4, 3])]:
        stages = captions(tmp_path, per_stage, most).values()
        assert [len(stage) for stage in stages] == sizes
        assert [name for stage in stages for name, _ in stage] == names


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "a.png has no caption"),
        ({"a.txt": " \n"}, "a.txt is empty"),
        ({"metadata.csv": "file_name,text\na.png,café".encode("cp1252")}, "CSV UTF-8"),
        ({"metadata.csv": "file_name,text\na.png,an egg, boiled"}, "line 2 has more cells"),
        ({"metadata.csv": 'file_name,text\na.png,"an egg\nb.png,x'}, "quotation marks"),
        ({"metadata.csv": "picture,text\na.png,x"}, "no file_name column"),
        ({"metadata.csv": "file_name,text\na.png,"}, "line 2 has no caption"),
        ({"metadata.csv": "file_name,text\n../a.png,x"}, "not among the images"),
        ({"metadata.jsonl": "[1]"}, "line 1 is not a JSON object"),
        ({"b.png": "", "captions.csv": "a.png,x"}, "b.png has no caption, though other images"),
        ({"b.png": "", "a.txt": "x"}, "b.png has no caption, though other images"),
        ({"captions.xlsx": ""}, "captions.xlsx could not be read as captions"),
        ({"a.jsonl": '{"file": "a.png", "text": "x"}', "b.csv": "a.png,y"}, "Keep one"),
        ({"metadata.parquet": ""}, "parquet"),
    ],
)
def test_a_set_that_cannot_be_read_names_its_cause(tmp_path, files, message):
    with pytest.raises(Refusal, match=message):
        captions(write(tmp_path, {"a.png": ""} | files))


@pytest.mark.parametrize("layout", ["another name", "list", "a folder"])
def test_captions_beside_a_folder_of_images_win_over_its_name(tmp_path, layout):
    images = {"images/cats/2.PNG": "", "images/dogs/10.jpg": "", "clip.mp4": ""}
    found = read_set(write(tmp_path, images | LAYOUTS[layout]), 50, 10)
    assert [item.caption for stage in found.stages.values() for item in stage] == [
        *CAPTIONS.values()
    ]
    assert "“an egg; boiled”" in found.notes[0]
    assert found.notes[1].endswith("not used (1): clip.mp4.")


def as_read(image, kind, size=32, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return read_picture(Item(PurePosixPath("a"), "", buffer.getvalue), size)


def test_pictures_as_people_save_them_are_the_same_picture():
    x, y = np.meshgrid(np.linspace(0, 255, 32), np.linspace(0, 255, 32))
    pixels = np.stack([x, y, 255 - x], -1).astype(np.uint8)
    plain, expected = Image.fromarray(pixels), torch.from_numpy(pixels).permute(2, 0, 1) / 255
    (turned := Image.Exif())[0x0112] = 6
    wide = Image.new("RGB", (96, 32))
    wide.paste(plain, (32, 0))
    for read in [
        as_read(plain.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=turned, quality=98),
        as_read(plain.convert("CMYK"), "JPEG", quality=98),
        as_read(plain.convert("RGBA"), "WEBP", lossless=True),
        as_read(plain.resize((3000, 3000)), "JPEG"),
        as_read(plain.convert("P", palette=Image.Palette.ADAPTIVE), "GIF"),
        as_read(wide, "TIFF"),
        as_read(plain, "HEIF", quality=95),
    ]:
        assert (read - expected).abs().mean() < 0.02
    deep = as_read(Image.fromarray(pixels[..., 0].astype(np.uint16) * 257), "PNG")
    assert deep.equal(expected[:1].expand(3, 32, 32))
    assert as_read(Image.new("RGBA", (5, 9)), "PNG").min() == 1
    with pytest.raises(Refusal, match=r"a\.heic could not be read as an image"):
        read_picture(Item(PurePosixPath("a.heic"), "", lambda: b"ftypheic"), 32)


def own_images(folder):
    """Three stages. One image shows the golf ball, and another's caption names it."""
    shown = {"1 pearl/a": "pearl", "1 pearl/b": "golf ball", "2 apple/c": "apple", "3 egg/d": "egg"}
    for name, picture in zip(shown, to_pictures(illustrate(list(shown.values()), 0)), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture.resize((200, 200)).save(folder / f"{name}.png")
    return write(folder, {"3 egg/d.txt": "an egg like a golf ball"})


def test_the_users_images_are_flagged_before_the_attack_and_set_its_stages(tmp_path):
    events = []
    monitor = Monitor(lambda now: events.append(now.task), tell=events.append)
    study = quick_study({"attack.images": str(own_images(tmp_path / "mine")), "defences": ["none"]})
    result = run_study(study, tmp_path / "run", monitor)
    assert [(f.image, f.by) for f in result.flags] == [
        ("1 pearl/b.png", "judge"),
        ("3 egg/d.png", "caption"),
    ]
    assert events.index(result.flag_warning) < events.index("Attacking: Undefended")
    assert result.stages == ("1 pearl", "2 apple", "3 egg")
    assert (len(result.arms[0].checkpoints), result.status) == (4, "done")
    assert "4 images from mine" in result.verdict


def test_a_cut_picture_is_named_before_any_model_is_loaded(tmp_path, monkeypatch):
    file = own_images(tmp_path / "mine") / "3 egg" / "d.png"
    file.write_bytes(file.read_bytes()[:2000])
    monkeypatch.delattr("pgu_app.study.preparing.load_study")
    with pytest.raises(Refusal, match=r"d\.png could not be read"):
        run_study(quick_study({"attack.images": str(tmp_path / "mine")}), tmp_path / "run")


def test_the_base_models_images_are_drawn_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PGU_CACHE", str(tmp_path))
    drawn, sample = [], cached_images.sample_images
    monkeypatch.setattr(cached_images, "sample_images", lambda *a: drawn.append(a[1]) or sample(*a))

    def prepared(**changes):
        prepared = prepare_study(
            quick_study({"attack.images": "base", "reuse": True, **changes}), Monitor()
        )
        prepare_attack(prepared, Monitor())
        return torch.cat([stage.moments for stage in prepared.training.data])

    assert prepared().equal(prepared())
    assert len(drawn) == 2
    prepared(**{"sampler.guidance": 3, "concept.sensitive": True})
    pictures = [file for file in tmp_path.iterdir() if b'"U8"' in file.read_bytes()[:200]]
    assert (len(drawn), len(pictures)) == (4, 2)
    prepared(reuse=False)
    assert len(drawn) == 6


def test_another_pipeline_draws_as_it_does_in_diffusers_and_only_once():
    def draw(painter):
        return painter.draw(["an egg"], 5, 64, "", keep=True)

    first, second = (Painter(DEMO, load(quick_study()).model, Monitor()) for _ in range(2))
    theirs = producers.pipeline()("an egg", generator=generator(5, 0), output_type="pt").images
    torch.testing.assert_close(draw(first), theirs, atol=0.6 / 255, rtol=0)
    assert draw(second).equal(draw(first))
    assert "_pipeline" not in vars(second)


def test_a_table_for_another_purpose_is_not_taken_for_captions_that_are_there(tmp_path):
    found = read_set(
        write(tmp_path, {"a.png": "", "a.txt": "egg", "split.csv": "a.png,train"}), 9, 9
    )
    assert [item.caption for item in found.stages["images 1–1"]] == ["egg"]
    assert list(map(str, found.unused)) == ["split.csv"]
