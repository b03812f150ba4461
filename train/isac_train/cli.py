"""The `isac-gym` command and its arguments."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from isac_train import commands
from isac_train.recipes import RECIPES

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
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, world: bool = True) -> Any:
        sub = subparsers.add_parser(run.__name__.replace("_", "-"), help=run.__doc__, description=run.__doc__)
        sub.set_defaults(run=run)
        if world:
            sub.add_argument("--env", default=HIGHWAY, metavar="ID", help=f"default: {HIGHWAY}")
            _pairs(sub, "--set", "settings of the world, such as radio.tx_power_dbm=27")
        return sub.add_argument

    add = command(commands.benchmark)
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

    add = command(commands.rollout)
    add("--agent", default="tracker", help=AGENT_HELP)
    add("--scene", type=int, default=0, metavar="ID")
    add("--video", type=Path, metavar="FILE", help="a .gif or .mp4")
    add("--window", action="store_true", help="watch it live")
    add("--forecast", action="store_true", help="add the agent's forecast of the radio map, beside the truth")

    add = command(commands.collect)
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

    add = command(commands.train)
    add("agent", help=", ".join(RECIPES))
    add("--out", type=Path, required=True, metavar="DIR", help="the same command resumes the run there")
    add("--from", dest="start_from", metavar="NAME_OR_DIR", help="weights to fine-tune")
    add("--data", type=Path, metavar="DIR", help="learn from this dataset, or for coverage, from RadioMapSeer")
    add("--minutes", type=float, metavar="M")
    add("--updates", type=int, metavar="N", help="a budget that does not depend on the machine")
    add("--recipe", metavar="NAME", help='a named set of options, such as "paper"')
    _pairs(add.__self__, "--option", "settings of the recipe, such as architecture.hidden=256")
    add("--validation-scenes", type=int, default=256, metavar="N")
    add("--seed", type=int, default=0)
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where the network runs")

    add = command(commands.speed, world=False)
    add(
        "jobs",
        nargs="*",
        metavar="JOB",
        help="env (the default), memory, sb3, sionna, scaling, agents, training, coverage, render, data or street",
    )
    add("--seconds", type=float, default=1.0, help="to spend on each figure of stepping")
    add("--device", choices=["cpu", "cuda"], default="cpu")

    add = command(commands.reproduce, world=False)
    add("topic", nargs="?", help="results, wm4isac, quamoe or vae-evt; default: all")
    add("studies", nargs="*", metavar="STUDY", help="default: all that need only the shipped weights")
    add("--episodes", type=int, metavar="N", help="scenes or maps; default: as in the docs")
    add("--agent", metavar="DIR", help="a run to put in place of the paper's own model")
    add("--figures", type=Path, default=Path(), metavar="DIR", help="where to draw TOPIC-STUDY.png")
    add("--runs", type=Path, default=Path("runs"), metavar="DIR", help="where a study that trains keeps its runs")
    add("--minutes", type=float, metavar="M", help="for each of those")
    add("--data", type=Path, metavar="DIR", help="RadioMapSeer")

    add = command(commands.coverage, world=False)
    add("buildings", type=Path, help="a picture at 1 m a pixel with white buildings, SUMO's polygons or GeoJSON")
    add(
        "--transmitter",
        type=float,
        nargs=2,
        required=True,
        metavar=("A", "B"),
        help="a picture's row and column, or a file's x and y",
    )
    add("--threshold-db", type=float, default=0.0, metavar="DB", help="the SNR that you need; default: 0")
    add("--dark-buildings", action="store_true", help="the picture has them dark on light")
    add("--size-m", type=int, default=256, metavar="M", help="the side of the square to cut from a building file")
    add("--weights", type=Path, metavar="DIR", help="a run of `isac-gym train coverage`")
    add("--plot", type=Path, default=Path("coverage.png"), metavar="FILE")
    add("--npz", type=Path, metavar="FILE", help="write the maps as arrays")
    add("--device", choices=["cpu", "cuda"], default="cpu")

    add = command(commands.score_coverage, world=False)
    add("--models", nargs="+", default=["shipped"], metavar="DIR", help='run folders, or "shipped"')
    add("--data", type=Path, metavar="DIR", help="RadioMapSeer, in place of generated cities")
    add("--maps", type=int, default=600, metavar="N")
    add("--threshold-db", type=float, metavar="DB", help="default: the training set's 0.1%% and 10%% quantiles")
    add("--protocol", choices=["requirement", "paper"], default="requirement")
    add("--json", type=Path, metavar="FILE")
    return parser


def _pairs(parser: Any, flag: str, help_text: str) -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar="KEY=VALUE", help=help_text)
