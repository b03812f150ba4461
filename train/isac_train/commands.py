"""What each subcommand does. Each imports what it needs, so that `--help` is instant."""

import argparse
import pkgutil
from typing import Any

import isac_train
from isac_train.recipes import RECIPES


def _world(args: argparse.Namespace, with_device: bool = False) -> dict[str, Any]:
    from isac_train.entrants import parse_settings

    return parse_settings(args.set) | ({"device": args.device} if with_device and args.device else {})


def benchmark(args: argparse.Namespace) -> None:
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


def rollout(args: argparse.Namespace) -> None:
    """Play one episode, and show it or write a video."""
    info = isac_train.rollout(
        args.env,
        args.agent,
        args.scene,
        video=args.video,
        window=args.window,
        forecast=args.forecast,
        env_kwargs=_world(args),
    )
    rate, blocked, outage = (info[name].mean() for name in ("rate_mbps", "blocked", "outage"))
    wrote = f"; wrote {args.video}" if args.video else ""
    print(f"scene {args.scene}: {rate:.1f} Mbit/s, {blocked:.0%} of steps blocked, {outage:.0%} in outage{wrote}")


def collect(args: argparse.Namespace) -> None:
    """Record episodes as a dataset of HDF5 shards."""
    from isac_train.data.behaviours import DEFAULT_MIX

    isac_train.collect(
        args.env, args.out, args.scenes, args.agents or DEFAULT_MIX, validation_scenes=args.validation_scenes,
        test_scenes=args.test_scenes, observations=args.observations, env_kwargs=_world(args, with_device=True),
        seed=args.seed, workers=args.workers, ray_address=args.ray,
    )  # fmt: skip
    print(f"{args.out} is complete")


def train(args: argparse.Namespace) -> None:
    """Train or fine-tune a learned agent."""
    from isac_agents.runs import read_run
    from isac_train.entrants import parse_settings

    folder = isac_train.train(
        args.agent, args.env, args.out, start_from=args.start_from, data=args.data, minutes=args.minutes,
        updates=args.updates, device=args.device, seed=args.seed, recipe=args.recipe,
        settings=parse_settings(args.option), env_kwargs=_world(args), validation_scenes=args.validation_scenes,
    )  # fmt: skip
    kind = pkgutil.resolve_name(RECIPES[args.agent])
    score = read_run(folder)["result"][f"validation_{kind.score}"]
    print(f"{folder}: {kind.score_text.format(score)} on validation scenes")


def speed(args: argparse.Namespace) -> None:
    """Time the env beside the literal radar cube."""
    from isac_train.speed import report_speed

    for section in report_speed(args.jobs or ["env"], args.seconds, args.device):
        print(section, end="\n\n", flush=True)


def reproduce(args: argparse.Namespace) -> None:
    """Regenerate the results of the docs, beside the papers'."""
    from isac_train import studies

    request = studies.Request(args.agent, args.episodes, args.minutes, args.data, args.runs, args.figures)
    for section in studies.reproduce(args.topic, args.studies, request):
        print(section, end="\n\n", flush=True)


def coverage(args: argparse.Namespace) -> None:
    """Predict and draw the SNR round a transmitter, and where it is in outage."""
    import numpy as np

    import isac_agents
    from isac_train.coverage.survey import draw_coverage, read_site
    from isac_train.files import check_writable

    for path in filter(None, (args.plot, args.npz)):
        check_writable(path)
        if path.resolve() == args.buildings.resolve():
            raise ValueError(f"writing {path} would overwrite the buildings: name another file")
    buildings, transmitter = read_site(args.buildings, tuple(args.transmitter), args.size_m, args.dark_buildings)
    result = isac_agents.predict_coverage(
        buildings, transmitter, args.threshold_db, weights=args.weights, device=args.device
    )
    draw_coverage(result, transmitter, args.threshold_db, args.plot)
    if args.npz:
        with args.npz.open("wb") as file:
            np.savez_compressed(file, buildings=buildings, **result._asdict())
    share = result.outage_probability[~buildings].mean()
    print(f"{buildings.mean():.0%} of the map is indoors, and {share:.1%} of the rest is expected in outage")
    print(f"wrote {args.plot}")


def score_coverage(args: argparse.Namespace) -> None:
    """Compare coverage models on the same test cities."""
    from isac_train.coverage.report import benchmark_coverage, format_coverage
    from isac_train.files import check_writable, write_json

    if args.json:
        check_writable(args.json)
    models = {name: None if name == "shipped" else name for name in args.models}
    report = benchmark_coverage(models, args.data, args.maps, protocol=args.protocol, threshold_db=args.threshold_db)
    print(format_coverage(report))
    if args.json:
        write_json(args.json, report)
