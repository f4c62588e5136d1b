"""Copies a file's audio streams into an output video, synchronised with its frames."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer
from av.filter import Graph

from tracker.messages.sanitisation import get_sanitised_logger
from tracker.video.source_file import SourceFile

_MP4_CODECS = ("aac", "mp3", "ac3", "eac3", "alac")
_PCM_CODECS = ("pcm_s16le", "pcm_s24le")
PASSTHROUGH_CODECS = frozendict(
    {
        ".mp4": (*_MP4_CODECS, "opus", "flac"),
        ".m4v": ("aac", "ac3", "alac"),
        ".mov": (*_MP4_CODECS, *_PCM_CODECS, "pcm_s16be", "pcm_s24be"),
        ".mkv": (*_MP4_CODECS, *_PCM_CODECS, "opus", "flac", "vorbis", "mp2", "dts"),
        ".webm": ("opus", "vorbis"),
        ".avi": (),  # AVI has no timestamps, so gaps must be filled with silence.
    }
)
"""The codecs that players support in each container. Other codecs are transcoded."""
ENCODERS = frozendict({".webm": "libopus", ".avi": "pcm_s16le"})
TRANSCODE_SAMPLE_RATE, BIT_RATE_PER_CHANNEL = 48_000, 96_000
RESAMPLE_OPTIONS = "async=1:min_hard_comp=0.02"
"""Trims samples or inserts silence, so that the audio matches its timestamps."""
PREROLL_S = 0.05
"""Audio before time 0 that primes the decoder. The container tells players to skip it."""
DISCONTINUITY_THRESHOLD_S = 0.5
"""A larger backward jump in the timestamps is a boundary between concatenated recordings."""

log = get_sanitised_logger(__name__)


class AudioCopier:
    """Adds a stream to `container` for each audio stream of `source_file`.

    Of the metadata, only the language is copied. An instance is false if it has no streams.
    """

    def __init__(self, source_file: SourceFile, container: OutputContainer, suffix: str) -> None:
        self._input, self._start_s = av.open(source_file.path), source_file.start_s
        self._tracks = {}
        for stream in self._input.streams.audio:
            if stream.codec_context and stream.codec_context.sample_rate:
                self._tracks[stream.index] = _AudioTrack(stream, container, suffix)
            else:
                log.warning(
                    "Audio stream %d of %s has an unknown format, and is omitted.",
                    stream.index,
                    source_file.path,
                )
        self._timed_packets = self._read_timed_packets()
        self._next_timed_packet = next(self._timed_packets, None)

    def __bool__(self) -> bool:
        return bool(self._tracks)

    def copy_packets(self, origin_s: float, until_s: float) -> None:
        """Copy audio up to output time `until_s`. Output time 0 is input time `origin_s`."""
        while self._next_timed_packet:
            timestamp_s, packet = self._next_timed_packet
            if (time_s := timestamp_s - self._start_s - origin_s) >= until_s:
                return
            self._tracks[packet.stream_index].write_packet(packet, time_s)
            self._next_timed_packet = next(self._timed_packets, None)

    def _read_timed_packets(self) -> Iterator[tuple[float, av.Packet]]:
        with suppress(av.FFmpegError):  # The video decoder reports corrupt data.
            for packet in self._input.demux(*self._tracks) if self._tracks else ():
                if packet.size and not packet.is_corrupt:
                    yield self._tracks[packet.stream_index].advance_clock(packet), packet

    def flush_encoders(self) -> None:
        for track in self._tracks.values():
            track.flush_encoder()

    def close(self) -> None:
        self._input.close()


class _AudioTrack:
    def __init__(self, stream: av.AudioStream, container: OutputContainer, suffix: str) -> None:
        self._input, self._container = stream, container
        self._time_base = Fraction(stream.time_base.numerator, stream.time_base.denominator)
        decoder = stream.codec_context
        self._is_passthrough = decoder.codec.canonical_name in PASSTHROUGH_CODECS[suffix]
        if self._is_passthrough:
            self._output = container.add_stream_from_template(stream)
            if decoder.codec.canonical_name != "opus":
                # In a trimmed file, the padding includes packets that are not copied.
                self._output.codec_context.initial_padding = 0
        else:
            layout = {1: "mono", 6: "5.1"}.get(decoder.layout.nb_channels, "stereo")
            encoder_name = ENCODERS.get(suffix, "aac")
            output = container.add_stream(encoder_name, TRANSCODE_SAMPLE_RATE, layout=layout)
            assert isinstance(output, av.AudioStream)
            encoder = output.codec_context
            encoder.bit_rate = BIT_RATE_PER_CHANNEL * encoder.layout.nb_channels
            self._output = output
        if language := stream.language:
            self._output.metadata["language"] = language
        self._output.disposition = stream.disposition
        # Broadcast AAC has an ADTS header on each packet; other containers store one header.
        is_adts = self._is_passthrough and decoder.name == "aac" and not decoder.extradata
        filter_name = "aac_adtstoasc" if is_adts else "null"
        self._bitstream_filter = BitStreamFilterContext(filter_name, stream)
        self._preroll_s = 0 if self._is_passthrough and suffix in (".mkv", ".webm") else PREROLL_S
        self._resampler: Graph | None = None
        self._input_format: tuple[int, str, str] | None = None
        self._offset_s, self._end_s, self._last_pts = 0.0, -math.inf, -math.inf

    def advance_clock(self, packet: av.Packet) -> float:
        """Return the packet's timestamp in seconds, made continuous across timestamp resets."""
        if packet.pts is None:
            time_s = max(self._end_s, 0.0)
        else:
            time_s = float(packet.pts * self._time_base) + self._offset_s
            if time_s < self._end_s - DISCONTINUITY_THRESHOLD_S:
                self._offset_s, time_s = self._offset_s + self._end_s - time_s, self._end_s
        self._end_s = time_s + float((packet.duration or 0) * self._time_base)
        return time_s

    def write_packet(self, packet: av.Packet, time_s: float) -> None:
        pts = round(time_s / self._time_base)
        end_s = time_s + float((packet.duration or 0) * self._time_base)
        if (time_s < 0 and end_s <= -self._preroll_s) or pts <= self._last_pts:
            return
        packet.pts = packet.dts = self._last_pts = pts
        with suppress(av.InvalidDataError):  # A corrupt packet becomes silence.
            if self._is_passthrough:
                for filtered in self._bitstream_filter.filter(packet):
                    filtered.stream, filtered.time_base = self._output, self._time_base
                    self._container.mux(filtered)
            else:
                for audio_frame in self._input.decode(packet):
                    self._configure_resampler(audio_frame)
                    self._encode_frame(audio_frame)

    def _configure_resampler(self, audio_frame: av.AudioFrame) -> None:
        input_format = audio_frame.sample_rate, audio_frame.format.name, audio_frame.layout.name
        if input_format != self._input_format:  # A broadcast can change its channel layout.
            graph, layout = Graph(), self._output.codec_context.layout.name
            options = RESAMPLE_OPTIONS + (":first_pts=0" if self._resampler is None else "")
            graph.link_nodes(
                graph.add_abuffer(None, *input_format, time_base=self._time_base),
                graph.add("aresample", options),
                graph.add("aformat", f"r={TRANSCODE_SAMPLE_RATE}:cl={layout}:f=fltp"),
                graph.add("abuffersink"),
            ).configure()
            self._resampler, self._input_format = graph, input_format

    def _encode_frame(self, audio_frame: av.AudioFrame | None) -> None:
        assert self._resampler
        self._resampler.push(audio_frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while isinstance(resampled := self._resampler.pull(), av.AudioFrame):
                self._container.mux(self._output.encode(resampled))

    def flush_encoder(self) -> None:
        if self._resampler:
            self._encode_frame(None)
            self._container.mux(self._output.encode())
