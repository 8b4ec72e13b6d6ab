"""Writes a run's greedy policy as a SavedModel that needs only TensorFlow, and as TFLite or ONNX.

Usage: chorus export --root_dir=DIR [--policy=best|latest|STEP] --output=DIR [--tflite] [--onnx]
"""

from collections.abc import Sequence

from absl import flags

from common.assembly import command_line
from common.base import extras
from common.process import runtime
from launch.results import stored_run


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_root_dir("The run's folder.")
    defined.add_policy()
    defined.add(flags.DEFINE_string, "output", None, "A new folder for it.", required=True)
    defined.add(flags.DEFINE_bool, "tflite", False, "Also write policy.tflite there.")
    defined.add(flags.DEFINE_bool, "onnx", False, "Also write policy.onnx there.")
    defined.add_imports()
    f = defined.parse(arguments)

    output = command_line.folder(f.output, "output")
    if f.onnx:
        extras.require("--onnx", "onnx", "onnx", "onnxruntime", "tf2onnx")
    command_line.load_code(f, environments=False)
    with stored_run.opened(command_line.run_folder(f.root_dir)) as stored:
        experiment = stored.experiment()
        runtime.load()
        runtime.use_cpu(threads=1)
        from launch.results import exported

        exported.check_destination(output)
        chosen = stored.choose(f.policy)
        written = exported.write(experiment, chosen, output.resolve(), tflite=f.tflite, onnx=f.onnx)
    which = f"the {chosen.label} policy, of" if chosen.label.isalpha() else "the policy of"
    print(f"Exported {which} update {written.train_steps:,}, to {output}")
    for verb, tensors in [("takes", written.inputs), ("returns", written.outputs)]:
        for name, tensor in tensors.items():
            shape = ", ".join(["batch", *map(str, tensor["shape"][1:])])
            print(f"  serving_default {verb} {name}: {tensor['dtype']}[{shape}]")
    if written.spaces.mask_optional:
        print("  The signature unmasked takes no action_mask, and allows every action.")
    if names := written.onnx:
        takes = [*names.inputs, *(f"optionally {name}" for name in names.optional_inputs)]
        returns = " and ".join(names.outputs.values())
        print(f"  {exported.ONNX} takes {', '.join(takes)}, and returns {returns}.")
        for name, renamed in names.outputs.items():
            if renamed != name:
                print(f"  Pass {renamed} as the next call's {name}. ONNX cannot name both {name}.")
    print(f"  {exported.DESCRIPTION} there says where each input comes from.")
