"""Lists the frames of a stack or a traceback. It imports nothing, since --stall loads it at every start."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType


def stack_of(frame: FrameType | None) -> list[FrameType]:
    """Outermost first."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def frames_of(traceback: TracebackType | None) -> list[FrameType]:
    """Outermost first."""
    frames = []
    while traceback is not None:
        frames.append(traceback.tb_frame)
        traceback = traceback.tb_next
    return frames
