"""Lists the ready experiments.

Usage: chorus presets [--show=NAME]
"""

from collections.abc import Sequence

from absl import flags

from common.assembly import command_line, layers


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add(flags.DEFINE_string, "show", None, "Print this preset, to start a config from.")
    f = defined.parse(arguments)
    if f.show is not None:
        print(layers.preset_path(f.show).read_text(), end="")
        return
    presets = layers.presets()
    for name, path in presets.items():
        about = path.read_text().splitlines()[0].removeprefix("# ")
        print(f"{name:{max(map(len, presets))}}  {about}")
