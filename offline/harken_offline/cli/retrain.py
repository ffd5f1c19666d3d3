"""`harken train STATE`: retrain a station's model from the names and reviews in its store."""

import argparse

from harken.errors import HarkenError
from harken_offline.cli.data_options import make_writable

EXIT_KEPT_CURRENT = 3


def retrain_station(args: argparse.Namespace) -> int:
    from harken.model.file import Model, load_model
    from harken.model.swap import install
    from harken.store.folder import reload_daemon
    from harken_offline.extension.fitting import species_to_build_on
    from harken_offline.extension.station import retrain

    if args.recipe or args.join or args.events or args.classes or args.check:
        raise HarkenError("retraining from a state folder takes only --base, --seed and -o")
    if not (args.base or args.output.is_file()):
        raise HarkenError("say which model the station runs, as in --base birds")
    states, base = [args.data, *args.more], load_model(args.base or args.output)
    make_writable(args.output.parent)
    result = retrain(species_to_build_on(base), states, seed=args.seed or 0)
    print(result.comparison())
    if not result.is_no_worse:
        print("the candidate does worse, so nothing was changed")
        return EXIT_KEPT_CURRENT
    candidate = Model(name=args.output.stem, species=result.candidate, clusters=base.clusters)
    if not install(candidate, args.output, base=base):
        print("nothing new was learnt, so nothing was changed")
        return 0
    print(f"wrote {args.output}; to undo: harken rollback {args.output} --state {args.data}")
    for state in filter(reload_daemon, states):
        print(f"the daemon on {state} is reloading the model that it was started with")
    return 0
