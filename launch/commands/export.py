"""Writes a run's greedy policy as a SavedModel that needs only TensorFlow.

Usage: chorus export --root_dir=DIR [--policy=best|latest|STEP] --output=DIR [--tflite]
"""

from collections.abc import Sequence

from absl import flags

from common.assembly import command_line
from common.process import imports, runtime
from launch.results import stored_run


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_root_dir("The run's folder.")
    defined.add_policy()
    defined.add(flags.DEFINE_string, "output", None, "A new folder for it.", required=True)
    defined.add(flags.DEFINE_bool, "tflite", False, "Also write policy.tflite there.")
    defined.add_imports()
    f = defined.parse(arguments)

    output = command_line.folder(f.output, "output")
    imports.load(f.imports)
    with stored_run.opened(command_line.run_folder(f.root_dir)) as stored:
        experiment = stored.experiment()
        runtime.load()
        runtime.use_cpu(threads=1)
        from launch.results import exported

        exported.check_destination(output)
        chosen = stored.choose(f.policy)
        written = exported.write(experiment, chosen, output.resolve(), tflite=f.tflite)
    which = f"the {chosen.label} policy, of" if chosen.label.isalpha() else "the policy of"
    print(f"Exported {which} update {written.train_steps:,}, to {output}")
    for verb, tensors in [("takes", written.inputs), ("returns", written.outputs)]:
        for name, tensor in tensors.items():
            shape = ", ".join(["batch", *map(str, tensor["shape"][1:])])
            print(f"  serving_default {verb} {name}: {tensor['dtype']}[{shape}]")
    if written.masked_inputs:
        print(
            "  It allows every action. The signature masked also takes action_mask, and obeys it."
        )
    print(f"  {exported.DESCRIPTION} there says where each input comes from.")
