"""The `isac-gym` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import isac_train

HIGHWAY = "DynamicBlockageISAC-v0"
AGENT_HELP = 'a name, a run\'s folder or "module:name", with options after commas: tracker,target_outage=0.01'


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    sys.path.append("")  # so that "module:name" finds the user's file in this folder
    try:
        args.run(args)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"isac-gym: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="isac-gym", description="Benchmark, watch, record and train ISAC agents.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, world: bool = True) -> Any:
        sub = commands.add_parser(run.__name__[1:], help=run.__doc__, description=run.__doc__)
        sub.set_defaults(run=run)
        if world:
            sub.add_argument("--env", default=HIGHWAY, metavar="ID", help=f"default: {HIGHWAY}")
            _pairs(sub, "--set", "settings of the world, such as radio.tx_power_dbm=27")
        return sub.add_argument

    add = command(_benchmark)
    add("--agents", nargs="+", default=["random", "sweep-olla", "tracker", "oracle"], metavar="AGENT", help=AGENT_HELP)
    add("--episodes", type=int, default=256, metavar="N")
    add("--split", choices=["test", "validation"], default="test", help="tune on validation scenes")
    add(
        "--sweep",
        nargs="+",
        metavar=("SETTING", "VALUE"),
        help="a setting and its values, or a sweep such as event-dropout",
    )
    add("--details", action="store_true", help="print every metric, subsets of scenes and paired differences")
    add("--json", type=Path, metavar="FILE", help="write the whole report")
    add("--plot", type=Path, metavar="FILE", help="draw the rate's CDF, or the sweep")
    add("--device", choices=["cpu", "cuda"], help="where the env runs")

    add = command(_rollout)
    add("--agent", default="tracker", help=AGENT_HELP)
    add("--scene", type=int, default=0, metavar="ID")
    add("--video", type=Path, metavar="FILE", help="a .gif or .mp4")
    add("--window", action="store_true", help="watch it live")

    add = command(_collect)
    add("--agents", nargs="+", metavar="AGENT", help="each plays every scene; default: WM4ISAC's mix of eleven")
    add("--scenes", type=int, required=True, metavar="N", help="training scenes")
    add("--validation-scenes", type=int, default=0, metavar="N")
    add("--test-scenes", type=int, default=0, metavar="N")
    add("--observations", nargs="+", metavar="NAME", help="default: the world's, and the labels of wm4isac")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--seed", type=int, default=0)
    add("--workers", type=int, metavar="N", help="default: one for each core")
    add("--ray", metavar="ADDRESS", help='work on this Ray cluster, such as "auto"')
    add("--device", choices=["cpu", "cuda"], help="where the env runs")

    add = command(_train)
    add("agent", help="ppo, wm4isac or beam-rnn")
    add("--out", type=Path, required=True, metavar="DIR", help="the same command resumes the run there")
    add("--from", dest="start_from", metavar="NAME_OR_DIR", help="weights to fine-tune")
    add("--data", type=Path, metavar="DIR", help="learn from this dataset instead of fresh episodes")
    add("--minutes", type=float, metavar="M")
    add("--updates", type=int, metavar="N", help="a budget that does not depend on the machine")
    add("--recipe", metavar="NAME", help='a named set of options, such as "paper"')
    _pairs(add.__self__, "--option", "settings of the recipe, such as architecture.hidden=256")
    add("--validation-scenes", type=int, default=256, metavar="N")
    add("--seed", type=int, default=0)
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where the network runs")

    add = command(_speed, world=False)
    add("jobs", nargs="*", metavar="JOB", help="env (the default), memory, sb3, sionna, agents, render, data or street")
    add("--seconds", type=float, default=1.0, help="to spend on each figure of stepping")
    add("--device", choices=["cpu", "cuda"], default="cpu")

    add = command(_reproduce, world=False)
    add("study", help="table, cdf, episode, severity or dynamics")
    add("--episodes", type=int, metavar="N", help="default: the paper's")
    add("--agent", default="wm4isac", help="or a run's folder")
    add("--plot", type=Path, metavar="FILE", help="default: wm4isac-STUDY.png")
    return parser


def _pairs(parser: Any, flag: str, help_text: str) -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar="KEY=VALUE", help=help_text)


def _world(args: argparse.Namespace, with_device: bool = False) -> dict[str, Any]:
    from isac_train.entrants import parse_settings

    return parse_settings(args.set) | ({"device": args.device} if with_device and args.device else {})


def _benchmark(args: argparse.Namespace) -> None:
    """Compare agents on the same test scenes."""
    from isac_train.entrants import parse_value
    from isac_train.evaluation.text import format_report, format_sweep
    from isac_train.files import check_writable, write_json

    for path in filter(None, (args.json, args.plot)):
        check_writable(path)
    common = {"episodes": args.episodes, "split": args.split, "env_kwargs": _world(args, with_device=True)}
    if args.sweep:
        report = isac_train.sweep(
            args.env, args.agents, args.sweep[0], list(map(parse_value, args.sweep[1:])), **common
        )
    else:
        report = isac_train.benchmark(args.env, args.agents, **common)
    print(format_sweep(report) if args.sweep else format_report(report, args.details))
    if args.json:
        write_json(args.json, report)
    if args.plot:
        from isac_train.evaluation.plots import plot_cdf, plot_sweep

        (plot_sweep if args.sweep else plot_cdf)(report, args.plot)


def _rollout(args: argparse.Namespace) -> None:
    """Play one episode, and show it or write a video."""
    info = isac_train.rollout(
        args.env, args.agent, args.scene, video=args.video, window=args.window, env_kwargs=_world(args)
    )
    rate, blocked, outage = (info[name].mean() for name in ("rate_mbps", "blocked", "outage"))
    wrote = f"; wrote {args.video}" if args.video else ""
    print(f"scene {args.scene}: {rate:.1f} Mbit/s, {blocked:.0%} of steps blocked, {outage:.0%} in outage{wrote}")


def _collect(args: argparse.Namespace) -> None:
    """Record episodes as a dataset of HDF5 shards."""
    from isac_train.data.behaviours import DEFAULT_MIX

    isac_train.collect(
        args.env, args.out, args.scenes, args.agents or DEFAULT_MIX, validation_scenes=args.validation_scenes,
        test_scenes=args.test_scenes, observations=args.observations, env_kwargs=_world(args, with_device=True),
        seed=args.seed, workers=args.workers, ray_address=args.ray,
    )  # fmt: skip
    print(f"{args.out} is complete")


def _train(args: argparse.Namespace) -> None:
    """Train or fine-tune a learned agent."""
    from isac_agents.runs import read_run
    from isac_train.entrants import parse_settings

    folder = isac_train.train(
        args.agent, args.env, args.out, start_from=args.start_from, data=args.data, minutes=args.minutes,
        updates=args.updates, device=args.device, seed=args.seed, recipe=args.recipe,
        settings=parse_settings(args.option), env_kwargs=_world(args), validation_scenes=args.validation_scenes,
    )  # fmt: skip
    print(f"{folder}: {read_run(folder)['result']['validation_rate_mbps']:.1f} Mbit/s on validation scenes")


def _speed(args: argparse.Namespace) -> None:
    """Time the env beside the literal radar cube."""
    from isac_train.speed import report_speed

    for section in report_speed(args.jobs or ["env"], args.seconds, args.device):
        print(section, end="\n\n", flush=True)


def _reproduce(args: argparse.Namespace) -> None:
    """Set a result of the WM4ISAC paper beside ours."""
    from isac_train.studies.wm4isac import reproduce

    print(reproduce(args.study, args.agent, args.episodes, args.plot or Path(f"wm4isac-{args.study}.png")))
