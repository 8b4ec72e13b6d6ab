"""The keys through which Chorus's own environments tell it more than Gymnasium has words for."""

STACK = "chorus.frame_stack"  # In `metadata`: a `spaces.Stack`.
FRAMES_PER_STEP = "chorus.frames_per_step"  # In `metadata`.
EPISODE_STEPS = "chorus.episode_steps"  # In `metadata`: a limit that it applies by itself.
