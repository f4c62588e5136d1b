"""A constant-velocity motion model whose gain adapts to how predictable the motion has been."""

from tracker.tracking.centre_box import CentreBox

VELOCITY_LEARNING_RATE = 0.7
VELOCITY_DECAY = 0.85  # Per update, while the target is not observed.
STATISTICS_DECAY = 0.85  # Per update.
PRIOR_DISPLACEMENT = 0.05  # In target sizes. The prior is one such step, with a gain of one half.
MAX_PREDICTION_FRAMES = 5


class MotionModel:
    """The gain is the regression coefficient of measured velocity on predicted velocity.

    It is near 1 for a ball in flight, and near 0 under camera shake.
    """

    def __init__(self, box: CentreBox) -> None:
        self.box = box
        self._velocity = 0j  # x + iy, in pixels per frame.
        self._covariance = self._variance = 0.0

    def predict_box(self, elapsed: int) -> CentreBox:
        """Return the box after `elapsed` frames, with the gain applied to the first of them."""
        prior = PRIOR_DISPLACEMENT**2 * self.box.width * self.box.height
        gain = min(max((self._covariance + prior / 2) / (self._variance + prior), 0), 1)
        return self._advance_box(gain + min(elapsed, MAX_PREDICTION_FRAMES) - 1)

    def extrapolate_box(self, elapsed: int) -> CentreBox:
        """Return the box after `elapsed` frames at the full velocity."""
        return self._advance_box(min(elapsed, MAX_PREDICTION_FRAMES))

    def update(self, box: CentreBox, elapsed: int, confidence: float) -> None:
        """Move to `box`, reached in `elapsed` frames. `confidence` weights the new velocity."""
        velocity = self._velocity
        measured = complex(box.x - self.box.x, box.y - self.box.y) / elapsed
        product, decay_rate = (measured * velocity.conjugate()).real, 1 - STATISTICS_DECAY
        self._covariance += confidence * (product - decay_rate * self._covariance)
        self._variance += confidence * (abs(velocity) ** 2 - decay_rate * self._variance)
        smoothed = velocity + VELOCITY_LEARNING_RATE * (measured - velocity)
        self._velocity = confidence * smoothed + (1 - confidence) * VELOCITY_DECAY * velocity
        self.box = box

    def _advance_box(self, frame_count: float) -> CentreBox:
        displacement = self._velocity * frame_count
        return CentreBox(
            self.box.x + displacement.real, self.box.y + displacement.imag, *self.box[2:]
        )
