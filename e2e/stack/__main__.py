"""Runs credhealer beside the real Cluster API manager, AWS provider and kustomize-controller."""

import argparse
import shutil
import sys
from contextlib import ExitStack

from e2e import released
from e2e.local.base import interrupt_on_ending_signals, new_folder
from e2e.stack import argo_cd, grants, hand_made, isolation, real_time, recipes, say, sped_up, upstream
from e2e.stack.claims import report
from e2e.stack.site import Site
from e2e.tools import MissingTool, cluster_api, flux, prefetch


def main() -> int:
    parser = argparse.ArgumentParser("python -m e2e.stack", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--real-time", action="store_true", help=f"speed nothing up, and run for {real_time.MINUTES} minutes"
    )
    parser.add_argument(
        "--cluster-api", metavar="VERSION", help="another release than the pinned one: 1.13.6"
    )
    parser.add_argument("--flux", metavar="VERSION", help="another release of kustomize-controller: 1.9.6")
    parser.add_argument(
        "--without-links",
        action="store_true",
        help="leave out the scenarios that need a token file, as for a Cluster API that refuses one",
    )
    parser.add_argument(
        "--grants", action="store_true", help="run Flux through a CredentialGrant, and a revocation, instead"
    )
    parser.add_argument("--argo-cd", action="store_true", help="the same with Argo CD too, for 13 minutes")
    parser.add_argument(
        "--hand-made",
        action="store_true",
        help="run self-renewal, grants from Secrets and Secret-based tokens instead, for 15 minutes",
    )
    parser.add_argument(
        "--recipe", choices=recipes.NAMES, help="run one of the manual's recipes with its real tool instead"
    )
    parser.add_argument("--keep", action="store_true", help="keep the logs even if all passes")
    options = parser.parse_args()
    controllers = cluster_api(options.cluster_api), flux(options.flux)
    if not isolation.is_inside():
        prefetch(["stack"])
        upstream.download()
        if options.hand_made:
            prefetch(["kube-controller-manager"])
        if options.argo_cd or options.hand_made:
            argo_cd.download()
        if options.recipe:
            recipes.named(options.recipe).download()
        for control in released.ALL:
            control.program()  # while it can still be installed
        isolation.restart_inside()
    isolation.bring_up_loopback()
    interrupt_on_ending_signals()

    folder = new_folder("stack")
    say(f"Starting the stack. Its logs are in {folder}, and stay there if it fails")
    with ExitStack() as cleanup:
        site = Site(folder, cleanup, *controllers)
        if options.recipe:
            claims = recipes.named(options.recipe).run(site)
        elif options.hand_made:
            claims = hand_made.run(site)
        elif options.grants or options.argo_cd:
            claims = grants.run(site, options.argo_cd)
        elif options.real_time:
            claims = real_time.run(site)
        else:
            claims = sped_up.run(site, options.without_links)
    passed = report(claims)
    if passed and not options.keep:
        shutil.rmtree(folder)
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except (MissingTool, ChildProcessError) as failure:
        sys.exit(str(failure))
