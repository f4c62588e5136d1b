"""Clips with a beep that starts on a known frame, for measuring audio-video synchronisation."""

from fractions import Fraction

import av
import numpy as np

from tests.video.clips import FRAME_SIZE, decode_frame_index, render_frame

SAMPLE_RATE, FPS, FRAME_COUNT, BEEP_FRAME_INDEX = 48_000, 25, 50, 30


def write_audio_clip(path, codec="aac", *, start_s=0, audio_delay_s=0, track_count=1, tags=()):
    """Frame 0 has the timestamp `start_s`, and the audio streams start `audio_delay_s` later."""
    with av.open(str(path), "w") as container:
        container.metadata.update(tags)
        video = container.add_stream("libvpx" if path.suffix == ".webm" else "libx264", FPS)
        video.codec_context.width, video.codec_context.height = FRAME_SIZE
        video.codec_context.options = {"g": "12"}
        if path.suffix == ".avi":
            video.codec_context.max_b_frames = 0
        audio_streams = [
            container.add_stream(codec, SAMPLE_RATE, layout="mono") for _ in range(track_count)
        ]
        for stream in (video, *audio_streams):
            stream.metadata.update(tags)
        for index in range(FRAME_COUNT):
            video_frame = av.VideoFrame.from_ndarray(render_frame(index), "bgr24")
            video_frame.pts = index + start_s * FPS
            container.mux(video.encode(video_frame))
            if index / FPS >= audio_delay_s:
                amplitude = 0.5 * (BEEP_FRAME_INDEX <= index < BEEP_FRAME_INDEX + 5)
                phase = np.arange(SAMPLE_RATE // FPS) * 2 * np.pi * 1000 / SAMPLE_RATE
                samples = (amplitude * np.sin(phase))[None].astype("f4")
                audio_frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
                audio_frame.sample_rate = SAMPLE_RATE
                audio_frame.time_base = Fraction(1, SAMPLE_RATE)
                audio_frame.pts = (index + start_s * FPS) * SAMPLE_RATE // FPS
                for stream in audio_streams:
                    container.mux(stream.encode(audio_frame))
        for stream in (video, *audio_streams):
            container.mux(stream.encode())
    return path


def measure_beep_offset_s(path, track_index=0):
    """Return the onset of the beep minus the presentation time of its video frame."""
    with av.open(str(path)) as container:
        frame_time_s = next(
            # AVI has no presentation timestamps, and FFmpeg's estimate is one frame late.
            index / FPS if path.suffix == ".avi" else video_frame.time
            for index, video_frame in enumerate(container.decode(video=0))
            if decode_frame_index(video_frame.to_ndarray(format="bgr24")) == BEEP_FRAME_INDEX
        )
    with av.open(str(path)) as container:
        resampler = av.AudioResampler("fltp")
        for audio_frame in container.decode(audio=track_index):
            is_beep = np.abs(resampler.resample(audio_frame)[0].to_ndarray()[0]) > 0.2
            if is_beep.any():
                return audio_frame.time + is_beep.argmax() / audio_frame.sample_rate - frame_time_s
    raise AssertionError(f"Audio stream {track_index} of {path} contains no beep.")


def read_audio_packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(audio=0) if packet.size]
