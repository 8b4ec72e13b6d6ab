"""An exported policy's folder: the SavedModel, what it takes, and any TFLite or ONNX model."""

from pathlib import Path
from typing import Any

import msgspec
import tensorflow as tf

from common import spaces
from common.base.errors import ChorusError, UsageError
from common.config.experiment import Experiment
from common.environments import describe, families
from common.models.specs import named_actions
from common.portable import groups
from common.process import logs
from common.spaces import Spaces
from common.storage import atomic, records
from launch.results import serving
from launch.results.stored_run import Chosen

DESCRIPTION, TFLITE, ONNX = "policy.json", "policy.tflite", "policy.onnx"
FORMAT = 2  # 1 had `env_kwargs`, with their values, in place of `env_kwarg_names`.
_STATE_SOURCE = "the last call's state, or zeros at an episode's start"


class OnnxNames(msgspec.Struct):
    inputs: list[str]
    optional_inputs: list[str]
    outputs: dict[str, str]  # By the SavedModel's name for each.


class Description(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    env: str
    env_kwarg_names: list[str] = []  # Never the values: an export is made to be handed on.
    algorithm: str
    train_steps: int
    inputs: dict[str, dict[str, Any]]
    outputs: dict[str, dict[str, Any]]
    onnx: OnnxNames | None = None
    preprocessing: list[str]
    spaces: Spaces


def read(path: Path) -> Description | None:
    """None if the folder is no export."""
    return records.read(path / DESCRIPTION, Description, FORMAT)


def check_destination(path: Path) -> None:
    if path.exists() and any(path.iterdir()) and not (path / atomic.MANIFEST).exists():
        raise UsageError(f"{path} is not empty, and is no earlier export. Pick another --output.")
    if (path / atomic.MANIFEST).exists() and not (path / DESCRIPTION).exists():
        raise UsageError(f"{path} is part of a run. Pick another --output.")


def write(
    experiment: Experiment, chosen: Chosen, path: Path, *, tflite: bool, onnx: bool = False
) -> Description:
    module = serving.build(experiment, chosen.weights)
    description = _describe(experiment, chosen, module.state_size)
    if onnx:
        from launch.results import onnx_model  # It needs an extra.

        converted = onnx_model.convert(module, experiment.spaces)
        description.onnx = _onnx_names(description)
    with atomic.publishing(path) as staging:
        with logs.silenced_stderr():
            tf.saved_model.save(module, str(staging), serving.signatures(module, experiment.spaces))
        if tflite:
            (staging / TFLITE).write_bytes(_to_tflite(staging))
        if onnx:
            (staging / ONNX).write_bytes(converted)
        records.write(staging / DESCRIPTION, description)
    return description


def _to_tflite(saved_model: Path) -> bytes:
    try:
        with logs.silenced_stderr():
            model = tf.lite.TFLiteConverter.from_saved_model(str(saved_model)).convert()
            tf.lite.Interpreter(model_content=model).allocate_tensors()
    except Exception as error:
        cause = next((line for line in str(error).splitlines() if line.strip()), "")
        raise ChorusError(
            f"TFLite lacks something that this policy needs ({cause:.300}). "
            "Leave out --tflite to get the SavedModel."
        ) from None
    return model


def _onnx_names(description: Description) -> OnnxNames:
    optional = [spaces.MASK] if description.spaces.mask_optional else []
    taken = [*description.inputs, *optional]
    return OnnxNames(
        inputs=[name for name in description.inputs if name not in optional],
        optional_inputs=optional,
        outputs={name: serving.onnx_output(name, taken) for name in description.outputs},
    )


def _describe(experiment: Experiment, chosen: Chosen, state_size: int) -> Description:
    config, described = experiment.config, experiment.spaces
    inputs = {}
    specs = serving.input_specs(described)
    for (name, spec), (path, _) in zip(specs.items(), described.policy_leaves, strict=True):
        source = describe.source(described, path)
        inputs[name] = {"from": source, "shape": spec.shape.as_list(), "dtype": spec.dtype.name}
    outputs: dict[str, dict[str, Any]] = {}
    for name, (path, leaf) in named_actions(described).items():
        place = {"to": describe.place(path, "action")} if path else {}
        outputs[name] = {**place, "shape": [None, *leaf.shape], "dtype": leaf.dtype}
    if state_size:
        outputs[serving.STATE] = {"shape": [None, state_size], "dtype": "float32"}
        inputs[serving.STATE] = {"from": _STATE_SOURCE, **outputs[serving.STATE]}
    return Description(
        env=config.env.id,
        env_kwarg_names=sorted(config.env.kwargs),
        algorithm=config.algorithm.name,
        train_steps=chosen.weights.train_step,
        inputs=inputs,
        outputs=outputs,
        preprocessing=_preprocessing(experiment),
        spaces=described,
    )


def _layout(leaf: spaces.Padded) -> str:
    if not isinstance(leaf, spaces.Items):
        return f"its UTF-8 bytes, padded with zeros to {leaf.size}"
    text = (
        f"{leaf.room} rows, one for each item and then zeros. An item's row has a 1, and then its "
        "values in the order of any sorted keys, with a flag for each choice"
    )
    edges = f". Its edge to each row follows in the same form, as {leaf.edge_columns} numbers"
    return text + edges * leaf.graph


def _preprocessing(experiment: Experiment) -> list[str]:
    env = experiment.config.env
    steps = ["Add a batch axis. Scaling and normalisation are inside the model."]
    if agents := experiment.spaces.agents:
        numbered = ", ".join(f"{index} for {name}" for index, name in enumerate(agents.names))
        steps.append(f"Give `agent` as {numbered}. Keep any state apart for each agent.")
        for group in range(agents.group_count * bool(agents.groups)):
            members = (
                name for name, n in zip(agents.names, agents.groups, strict=True) if n == group
            )
            steps.append(
                f"For {', '.join(members)}, fill the inputs and read the outputs of "
                f"{groups.key(group)}. The other groups' inputs may be zeros."
            )
    steps += [
        f"Give {describe.source(experiment.spaces, path)} as {_layout(leaf)}."
        for path, leaf in experiment.spaces.policy_leaves
        if isinstance(leaf, spaces.Padded)
    ]
    if experiment.spaces.mask_in_info:
        steps.append("Join the parts of a mask that has several into one row.")
    if experiment.spaces.mask_optional:
        steps.append(
            f"Signature {serving.MASKED} takes the mask, and {serving.UNMASKED} takes none."
        )
    return steps + families.preprocessing(env, experiment.spaces)
