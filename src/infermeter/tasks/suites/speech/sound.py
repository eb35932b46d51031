"""Speaks text with eSpeak NG, reads and writes WAV, and adds noise."""

import functools
import io
import shutil
import struct
import subprocess
import wave
from random import Random

import numpy as np
from numpy.typing import NDArray

from infermeter import children
from infermeter.errors import InfermeterError

RATE = 16_000
# The voice, and its words a minute.
VOICES = (("en-us", 140), ("en-gb", 155), ("en-us+f3", 170), ("en-gb-x-rp+m3", 200))
Samples = NDArray[np.float64]
_FULL_SCALE = 32767


@functools.lru_cache(maxsize=1024)
def spoken(text: str, voice: int) -> Samples:
    """At `RATE`, without the silence about it. The result is shared, so it must not be changed."""
    if not (program := shutil.which("espeak-ng")):
        raise InfermeterError(
            "Generated speech needs eSpeak NG: install the package espeak-ng. "
            "For recordings of your own, give --task transcribe --dataset FILE."
        )
    name, speed = VOICES[voice]
    command = [program, "-v", name, "-s", str(speed), "--stdin", "--stdout"]
    try:
        with children.child(command, "eSpeak NG", stderr=subprocess.DEVNULL) as process:
            wav, _ = process.communicate(text.encode(), timeout=60)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        samples, rate = read_wav(wav)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise InfermeterError(f"eSpeak NG could not speak with the voice {name}: {error}") from None
    samples = np.trim_zeros(samples)
    count = round(len(samples) * RATE / rate)
    resampled: Samples = np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)
    return resampled


def silence(seconds: float) -> Samples:
    return np.zeros(round(seconds * RATE))


def with_noise(samples: Samples, signal_to_noise_db: float | None, random: Random) -> Samples:
    """White noise, against the mean power of the whole clip. The sum is turned down if it would clip."""
    if signal_to_noise_db is None:
        return samples
    deviation = np.sqrt(np.mean(samples**2) / 10 ** (signal_to_noise_db / 10))
    noisy: Samples = samples + np.random.default_rng(random.getrandbits(64)).normal(0, deviation, len(samples))
    return noisy / max(1.0, float(np.abs(noisy).max()) / _FULL_SCALE)


def as_wav(samples: Samples, rate: int = RATE) -> bytes:
    stored = io.BytesIO()
    with wave.open(stored, "wb") as file:
        file.setparams((1, 2, rate, len(samples), "NONE", ""))
        file.writeframes(samples.round().clip(-_FULL_SCALE, _FULL_SCALE).astype("<i2").tobytes())
    return stored.getvalue()


def read_wav(data: bytes) -> tuple[Samples, int]:
    """Mixed to one channel, with its rate. Raises `ValueError` unless it is 16-bit PCM."""
    try:
        with wave.open(io.BytesIO(data)) as file:
            channels, width, rate, *_ = file.getparams()
            frames = file.readframes(len(data))
    except (wave.Error, EOFError, RuntimeError, struct.error) as error:
        raise ValueError(str(error) or "it is cut short") from None
    if width != 2 or not (count := len(frames) // (2 * channels)) or not rate:
        raise ValueError(f"its samples have {8 * width} bits" if width != 2 else "it is empty")
    return np.frombuffer(frames, "<i2", count * channels).reshape(-1, channels).mean(axis=1), rate


def duration_s(data: bytes, form: str) -> float | None:
    """From the header of a WAV or FLAC file."""
    if form == "flac":
        packed = int.from_bytes(data[18:26])
        rate, count = packed >> 44, packed % 2**36
        return count / rate if rate and count else None
    at, bytes_per_s = 12, 0
    while form == "wav" and at + 8 <= len(data):
        name, size = data[at : at + 4], int.from_bytes(data[at + 4 : at + 8], "little")
        if name == b"fmt ":
            bytes_per_s = int.from_bytes(data[at + 16 : at + 20], "little")
        if name == b"data" and bytes_per_s:  # A file that was written to a pipe does not know its size.
            return min(size or len(data), len(data) - at - 8) / bytes_per_s or None
        at += 8 + size + size % 2
    return None
