"""The flags that shape a new plan, wherever one is made."""

import argparse
from typing import Any

from pilotd_client.cli.invocation import add_autonomy, add_profile, pairs

BUDGETS = {"seconds": float, "tokens": int, "cost": float}
_SETTINGS = (
    *("profile", "max_parallel", "max_iterations", "on_failure", "isolation"),
    *("setup", "verify", "review", "leave_out", "autonomy", "pool", "send"),
)


def add_plan_options(parser: argparse.ArgumentParser) -> None:
    add_follow_up_options(parser)
    parser.add_argument("--max-iterations", type=int, metavar="N", help="lower the cap")
    parser.add_argument("--on-failure", metavar="MODE", help="auto, escalate or fail")
    parser.add_argument("--isolation", metavar="MODE", help="copy, per_step or none")
    parser.add_argument("--setup", metavar="COMMAND", help="prepares the copy, before any step")
    parser.add_argument("--review", metavar="PROFILE", help="reviews each agent's step")
    parser.add_argument(
        "--leave-out", action="append", metavar="PATTERN", help="untracked files not to copy"
    )
    parser.add_argument("--pool", metavar="NAME", help="the config's pool to work on")
    parser.add_argument(
        "--send", action="append", metavar="PATTERN", help="ignored files that travel to the pool"
    )
    parser.add_argument("--param", action="append", metavar="NAME=VALUE", help="an argument")
    add_delivery(parser)
    add_budget(parser)
    add_autonomy(parser)


def add_follow_up_options(parser: argparse.ArgumentParser) -> None:
    add_profile(parser)
    parser.add_argument("--max-parallel", type=int, metavar="N", help="steps at once")
    parser.add_argument("--verify", metavar="COMMAND", help="must pass after the last step")
    parser.add_argument(
        "--file", action="append", dest="attached", metavar="FILE", help="a file for its agents"
    )


def add_delivery(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--branch", metavar="NAME", help="deliver on it; may hold {date} and {plan}"
    )
    parser.add_argument(
        "--to", metavar="NAME", help="deliver to this one of the config's deliveries"
    )


def add_budget(parser: argparse.ArgumentParser) -> None:
    for name, type_ in BUDGETS.items():
        parser.add_argument(f"--max-{name}", type=type_, metavar="N", help="the plan's budget")


def with_flags(plan: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    """Flags go over what a file says."""
    flags = {key: value for key in _SETTINGS if (value := getattr(args, key)) is not None}
    flags["budget"] = budget(args, plan.get("budget", {}))
    flags["files"] = [*plan.get("files", ()), *(args.attached or ())]
    return with_arguments_and_delivery(plan | flags, args)


def with_arguments_and_delivery(plan: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    more: dict[str, Any] = {"arguments": dict(pairs(args.param, "--param takes NAME=VALUE."))}
    if given := {key: value for key in ("branch", "to") if (value := getattr(args, key))}:
        more["deliver"] = plan.get("deliver", {}) | given
    return plan | more


def budget(args: argparse.Namespace, before: dict[str, float]) -> dict[str, float]:
    flags = {name: getattr(args, f"max_{name}") for name in BUDGETS}
    return before | {name: value for name, value in flags.items() if value is not None}
