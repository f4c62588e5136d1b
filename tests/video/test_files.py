"""Sequential reading of video files, including corrupt and truncated ones."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.video.clips import (
    CLIP_FORMATS,
    FRAME_SIZE,
    copy_file,
    decode_frame_index,
    render_frame,
    write_clip,
    zero_bytes,
)
from tests.video.reading import read_all_frames
from tracker.errors import FileError, InputError
from tracker.video.source import open_source


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    return {
        name: write_clip(directory / name, 72, **settings)
        for name, settings in CLIP_FORMATS.items()
    }


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("name", CLIP_FORMATS)
def test_frames_have_correct_indices_and_times(clips, name, threaded, caplog):
    frames = read_all_frames(clips[name], threaded=threaded)
    assert (
        [frame.index for frame in frames]
        == [decode_frame_index(frame.image) for frame in frames]
        == list(range(72))
    )
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(72) / 25)
    assert not caplog.messages


@given(
    st.sampled_from(["a.mp4", "a.ts"]), st.integers(0, 71), st.integers(1, 90), st.integers(1, 9)
)
def test_start_end_and_step_select_exact_frames(clips, name, start, length, step):
    frames = read_all_frames(clips[name], start=start, end=start + length, step=step)
    expected_indices = list(range(72)[start : start + length : step])
    assert (
        [frame.index for frame in frames]
        == [decode_frame_index(frame.image) for frame in frames]
        == expected_indices
    )
    assert frames[0].time_s == pytest.approx(start / 25)


def test_start_offset_preserves_pixels_with_open_gop(tmp_path, caplog):
    path = write_clip(tmp_path / "a.mp4", options={"x264-params": "open-gop=1:b-adapt=0"})
    all_frames = read_all_frames(path)
    for start in range(34, 40):
        assert np.array_equal(
            read_all_frames(path, start=start, end=start + 1)[0].image, all_frames[start].image
        )
    assert not caplog.messages


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv", "a.wmv"])
def test_variable_frame_rate_is_not_reported_as_corrupt(tmp_path, name, caplog):
    times_ms = np.cumsum([0] + [40] * 10 + [200] * 10 + [40] * 10).tolist()
    frames = read_all_frames(
        write_clip(tmp_path / name, len(times_ms), CLIP_FORMATS[name]["codec"], times_ms=times_ms)
    )
    assert [frame.index for frame in frames] == list(range(len(times_ms)))
    assert [frame.time_s * 1000 for frame in frames] == pytest.approx(times_ms)
    assert not caplog.messages


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("name", [name for name in CLIP_FORMATS if name not in ("a.h264", "a.gif")])
def test_indices_remain_correct_after_corruption(clips, name, threaded, tmp_path, caplog):
    path = copy_file(clips[name], tmp_path)
    zero_bytes(path, 0.4, path.stat().st_size // 8)
    frames = read_all_frames(path, threaded=threaded)
    assert [frame.index for frame in frames[-12:]] == list(range(60, 72))
    assert [decode_frame_index(frame.image) for frame in frames[-12:]] == list(range(60, 72))
    first_missing_index = min(set(range(72)) - {frame.index for frame in frames})
    assert any(
        f" {first_missing_index} " in message and "missing" in message
        for message in caplog.messages
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.mpg", "a.flv", "h264.avi"])
def test_indices_remain_correct_for_any_corruption_offset(clips, name, tmp_path):
    for offset_fraction in (0.2, 0.3, 0.35, 0.45, 0.55):
        path = copy_file(clips[name], tmp_path)
        zero_bytes(path, offset_fraction, path.stat().st_size // 8)
        last_frame = read_all_frames(path)[-1]
        assert (last_frame.index, decode_frame_index(last_frame.image), last_frame.time_s) == (
            71,
            71,
            pytest.approx(71 / 25),
        )


def test_wmv_packet_loss_preserves_times_and_warns(clips, tmp_path, caplog):
    path = copy_file(clips["a.wmv"], tmp_path)
    zero_bytes(path, 0.2, path.stat().st_size // 8)
    last_frame = read_all_frames(path)[-1]
    assert (decode_frame_index(last_frame.image), last_frame.time_s) == (71, pytest.approx(71 / 25))
    assert "may be offset" in caplog.text


def test_corrupt_raw_h264_is_decoded_with_index_offset_warning(clips, tmp_path, caplog):
    with av.open(str(clips["a.h264"])) as container:
        packet_offsets = [packet.pos for packet in container.demux()]
    path = copy_file(clips["a.h264"], tmp_path)
    zero_bytes(
        path,
        (packet_offsets[36] + 999) / path.stat().st_size,
        packet_offsets[42] - packet_offsets[36] - 1000,
    )
    frames = read_all_frames(path)
    assert len(frames) < 70
    assert [decode_frame_index(frame.image) for frame in frames[-24:]] == list(range(48, 72))
    assert "may be offset" in caplog.text


@pytest.mark.parametrize("start", [0, 50])
def test_raw_stream_remuxed_to_mp4_is_not_reported_as_corrupt(clips, tmp_path, start, caplog):
    """Its timestamps are in decode order, not presentation order."""
    with av.open(str(clips["a.h264"])) as raw, av.open(str(tmp_path / "a.mp4"), "w") as output:
        stream = output.add_stream_from_template(raw.streams.video[0])
        for packet_index, packet in enumerate(packet for packet in raw.demux() if packet.size):
            packet.pts, packet.dts, packet.duration = packet_index, packet_index, 1
            packet.time_base, packet.stream = Fraction(1, 25), stream
            output.mux(packet)
    frames = read_all_frames(tmp_path / "a.mp4", start=start)
    assert (
        [frame.index for frame in frames]
        == [decode_frame_index(frame.image) for frame in frames]
        == [*range(start, 72)]
    )
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(start, 72) / 25)
    assert not caplog.messages


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.webm"])
def test_truncated_file_is_read_up_to_truncation(clips, name, threaded, tmp_path, caplog):
    frames = read_all_frames(copy_file(clips[name], tmp_path, 0.6), threaded=threaded)
    assert 20 < len(frames) < 60
    assert all(frame.index == decode_frame_index(frame.image) for frame in frames[:-1])
    assert f"frames {frames[-1].index + 1} to" in caplog.messages[-1]


def test_truncation_is_reported_without_header_duration(tmp_path, caplog):
    path = write_clip(tmp_path / "live.webm", 30, "libvpx", muxer_options={"live": "1"})
    assert len(read_all_frames(path)) == 30
    assert not caplog.messages
    frame_count = len(read_all_frames(copy_file(path, tmp_path, 0.5)))
    assert f"frames {frame_count} to the end are missing" in caplog.text


def test_corrupt_first_frames_preserve_later_indices(clips, tmp_path, caplog):
    with av.open(str(clips["a.mp4"])) as container:
        offset = next(container.demux()).pos
    path = copy_file(clips["a.mp4"], tmp_path)
    zero_bytes(path, offset / path.stat().st_size, 2000)
    last_frame = read_all_frames(path)[-1]
    assert (last_frame.index, decode_frame_index(last_frame.image), last_frame.time_s) == (
        71,
        71,
        pytest.approx(71 / 25),
    )
    assert "frames 0 to" in caplog.text


def test_start_offset_is_exact_after_long_initial_intervals(tmp_path):
    times_ms = np.cumsum([0] + [2000] * 6 + [5] * 60).tolist()
    path = write_clip(tmp_path / "a.mp4", len(times_ms), times_ms=times_ms)
    assert decode_frame_index(read_all_frames(path, start=55)[0].image) == 55


def test_concatenated_recordings_of_different_sizes_form_one_sequence(tmp_path):
    small = write_clip(tmp_path / "small.ts", 20)
    large = write_clip(tmp_path / "large.ts", 20, first_index=20, size=(640, 480))
    (tmp_path / "both.ts").write_bytes(small.read_bytes() + large.read_bytes())
    frames = read_all_frames(tmp_path / "both.ts")
    assert (
        [frame.index for frame in frames]
        == [decode_frame_index(frame.image) for frame in frames]
        == list(range(40))
    )
    assert {frame.image.shape for frame in frames} == {(240, 320, 3)}
    assert frames[-1].time_s == pytest.approx(39 / 25)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_rotation_and_mirroring_are_applied(tmp_path, quarter_turns, mirror):
    path = write_clip(tmp_path / "a.mp4", 2, rotation=90 * quarter_turns, mirror=mirror)
    expected = np.rot90(render_frame(0), quarter_turns)[:, :: -1 if mirror else 1]
    assert np.abs(read_all_frames(path)[0].image.astype(int) - expected).mean() < 5


@pytest.mark.parametrize("name", ["vidéo 视频 100%.mp4", "take%d.mp4", "12:30.mp4", "CLIP.MP4"])
def test_special_characters_in_file_name_are_supported(clips, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(clips["a.mp4"].read_bytes())
    with open_source(name) as source:
        assert (source.size, source.fps, source.frame_count) == (FRAME_SIZE, 25, 72)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no file"), (b"", "is empty"), (b"words " * 99, "not a video")]
)
def test_unreadable_file_error_states_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(FileError, match=cause):
        open_source(tmp_path / "a.mp4")


def test_non_utf8_metadata_is_ignored(clips, tmp_path):
    path = copy_file(clips["a.mp4"], tmp_path)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe9\xff\xe9f"))
    assert len(read_all_frames(path)) == 72


def test_audio_only_file_is_rejected(tmp_path):
    with av.open(str(tmp_path / "a.wav"), "w") as container:
        stream = container.add_stream("pcm_s16le", 8000, layout="mono")
        audio_frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
        audio_frame.rate = 8000
        container.mux(stream.encode(audio_frame))
    with pytest.raises(FileError, match="no decodable video stream"):
        open_source(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": -1}, "0 or more"),
        ({"step": 0}, "1 or more"),
        ({"start": 5, "end": 5}, "must be greater than"),
        ({"start": 72}, "no readable frame at or after frame 72"),
        ({"fps": 1e9}, "at most"),
        ({"fps": 10}, "its own frame rate"),
    ],
)
def test_invalid_options_are_rejected(clips, options, cause):
    with pytest.raises(InputError, match=cause):
        read_all_frames(clips["a.mp4"], **options)


def test_intact_wmv_with_large_frames_is_not_reported_as_corrupt(tmp_path, caplog):
    images = np.random.default_rng(0).integers(0, 256, (8, 480, 640, 3), np.uint8)
    with av.open(str(path := tmp_path / "large.wmv"), "w") as container:
        stream = container.add_stream("wmv2", 30, width=640, height=480, bit_rate=10**8)
        for frame in [*map(av.VideoFrame.from_ndarray, images), None]:
            container.mux(stream.encode(frame))
    with open_source(path) as source:
        assert len(list(source)) == len(images)
    assert not caplog.records
