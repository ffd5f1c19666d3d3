"""`harken train STATE`: retrain a station's model from the names and reviews in its store."""

import argparse

from harken.errors import HarkenError
from harken_offline.cli.data_options import LABEL_OPTIONS, first_given, make_writable

EXIT_KEPT_CURRENT = 3


def retrain_station(args: argparse.Namespace) -> int:
    from harken.model.swap import check_installable, rollback_holds, rolled_back_path
    from harken.store.retraining import answers_digest
    from harken_offline.extension.delivery import plan_delivery
    from harken_offline.extension.fitting import species_to_build_on
    from harken_offline.extension.station import retrain

    if given := first_given(args, ("recipe", "join", *LABEL_OPTIONS)):
        raise HarkenError(
            f"retraining from a state folder takes only --base, --seed and -o, and not {given}"
        )
    states = [args.data, *args.more]
    plan = plan_delivery(states, base=args.base, output=args.output)
    answers = answers_digest(states)
    for target in plan.targets:
        check_installable(target.path)
        if rollback_holds(target.path, answers=answers):
            print(
                "the retraining from these names and reviews was rolled back, so nothing was "
                f"changed; give new ones, or delete {rolled_back_path(target.path)}"
            )
            return EXIT_KEPT_CURRENT
    if args.output:
        make_writable(args.output.parent)

    result = retrain(species_to_build_on(plan.base), states, seed=args.seed or 0)
    print(result.summary())
    objection = None
    for current in plan.references:
        assert current.species
        print((comparison := result.compare(current.species)).table(current.name))
        if comparison.is_worse:
            objection = "the candidate does worse"
    if result.unfound:
        names = ", ".join(map(repr, result.unfound))
        objection = f"the candidate finds {names} in no held-out clip, or in wrong ones too"
    if objection:
        print(f"{objection}, so nothing was changed")
        if result.unfound:
            print(
                "a name needs clear clips of one kind of sound: check its examples, or gather more "
                "with Find more in the dashboard"
            )
        return EXIT_KEPT_CURRENT
    for line in plan.deliver(result.candidate, answers=answers):
        print(line, flush=True)
    return 0
