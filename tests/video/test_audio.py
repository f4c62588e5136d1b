"""Audio and colour tags in a video that is written with `VideoWriter.like`."""

import av
import pytest

from tests.video.audio_clips import measure_beep_offset_s, read_audio_packets, write_audio_clip
from tests.video.clips import write_clip
from tracker.video.colour import ColourTags
from tracker.video.source import open_source
from tracker.video.writer import CONTAINER_FORMATS, VideoWriter

INPUT_SETTINGS = {
    "plain.mp4": {},
    "delayed audio.mp4": {"audio_delay_s": 0.6},
    "timestamp offset.ts": {"start_s": 5},
    "broadcast.ts": {"codec": "mp2"},
    "camera.mov": {"codec": "pcm_s16le"},
    "browser.webm": {"codec": "libopus"},
}


@pytest.fixture(scope="module")
def input_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audio")
    return {
        name: write_audio_clip(directory / name, **settings)
        for name, settings in INPUT_SETTINGS.items()
    }


def reencode_video(input_path, path, **source_options):
    with (
        open_source(input_path, **source_options) as source,
        VideoWriter.like(source, path) as writer,
    ):
        for frame in source:
            writer.write(frame.image, frame.time_s)
    return path


@pytest.mark.parametrize("start", [0, 13])
@pytest.mark.parametrize(
    ("name", "suffix"),
    [(name, ".mp4") for name in INPUT_SETTINGS]
    + [("delayed audio.mp4", suffix) for suffix in CONTAINER_FORMATS][1:],
)
def test_audio_stays_synchronised(input_paths, tmp_path, name, suffix, start):
    output_path = reencode_video(input_paths[name], tmp_path / f"a{suffix}", start=start, end=40)
    assert measure_beep_offset_s(output_path) == pytest.approx(0, abs=0.002)
    with av.open(output_path) as container:
        assert container.duration / av.time_base == pytest.approx((40 - start) / 25, abs=0.05)


def test_audio_is_copied_without_reencoding(input_paths, tmp_path):
    input_path = input_paths["plain.mp4"]
    assert read_audio_packets(reencode_video(input_path, tmp_path / "a.mp4")) == read_audio_packets(
        input_path
    )


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_audio_stays_synchronised_with_edit_list(tmp_path, suffix):
    trimmed = write_audio_clip(tmp_path / "in.mp4", start_s=-1)
    output_path = reencode_video(trimmed, tmp_path / f"a{suffix}")
    assert measure_beep_offset_s(output_path) == pytest.approx(0, abs=0.002)


def test_every_track_is_copied_with_its_language(tmp_path):
    input_path = write_audio_clip(
        tmp_path / "in.mkv", "ac3", track_count=2, tags={"language": "fra"}
    )
    output_path = reencode_video(input_path, tmp_path / "a.mp4", step=2)
    assert measure_beep_offset_s(output_path, track_index=1) == pytest.approx(0, abs=0.002)
    with av.open(output_path) as container:
        assert [stream.language for stream in container.streams.audio] == ["fra", "fra"]


def test_audio_is_continuous_across_concatenated_recordings(input_paths, tmp_path):
    concatenated = tmp_path / "both.ts"
    concatenated.write_bytes(2 * input_paths["broadcast.ts"].read_bytes())
    assert (
        abs(measure_beep_offset_s(reencode_video(concatenated, tmp_path / "a.mp4", start=55)))
        < 0.04
    )


@pytest.mark.parametrize(
    ("input_tags", "expected_tags"),
    [(("smpte432", "bt709"), (12, 1)), (("bt2020", "arib-std-b67"), (1, 13))],
    ids=["wide gamut", "tone-mapped"],
)
def test_output_colour_tags_describe_written_frames(tmp_path, input_tags, expected_tags):
    options = dict(zip(("color_primaries", "color_trc"), input_tags, strict=True))
    output_path = reencode_video(
        write_clip(tmp_path / "in.mp4", 3, options=options), tmp_path / "a.mp4"
    )
    with av.open(output_path) as container:
        assert ColourTags.from_av_frame(next(container.decode(video=0)))[2:] == expected_tags
