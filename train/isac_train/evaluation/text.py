"""A benchmark's report, as tables."""

from typing import Any

from isac_train.evaluation.metrics import Estimate
from isac_train.tables import table

HEADLINES = {
    "rate_mbps": "mean Mbit/s",
    "blocked_rate_mbps": "blocked",
    "p5_rate_mbps": "5th percentile",
    "outage": "outage %",
    "share_of_oracle": "% of oracle",
}
MARKS = {
    "selects_probe": ("†", "sends on the best link that it probes in the same slot"),
    "reference": ("‡", "sees the truth; not ranked"),
}


def cell(estimate: Estimate | None, metric: str, interval: bool = True) -> str:
    if not estimate or estimate["value"] is None:
        return "-"
    plain = metric.endswith(("_mbps", "efficiency")) or metric in ("map_rmse", "map_nmse", "map_mae")
    digits = 1 if metric.endswith("_mbps") or not plain else 3
    value, low, high = (f"{estimate[key] * (1 if plain else 100):.{digits}f}" for key in ("value", "low", "high"))
    return f"{value} [{low}, {high}]" if interval else value


def ranked(report: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The agents by mean rate with the references last, under labels that carry their marks."""
    order = sorted(
        report["agents"].items(), key=lambda item: (item[1]["reference"], -item[1]["metrics"]["rate_mbps"]["value"])
    )
    return {
        label + "".join(f" {mark}" for key, (mark, _) in MARKS.items() if agent[key]): agent for label, agent in order
    }


def _notes(report: dict[str, Any]) -> list[str]:
    notes = [f"{mark} {why}." for key, (mark, why) in MARKS.items() if any(a[key] for a in report["agents"].values())]
    over = "scenes"
    if street := report["street"]:
        over = f"{street['blocks']} blocks of time" if street["held_out"] else "passages"
        seen = "" if street["held_out"] else ", which are not held out from training"
        notes.insert(0, f"The scenes are {street['passages']} distinct passages{seen}.")
    return [" ".join([f"Brackets are 95% bootstrap intervals over {over}.", *notes])]


def format_report(report: dict[str, Any], details: bool = False) -> str:
    """With `details`, also every other metric, the subsets of scenes and the differences from the first agent."""
    agents = ranked(report)
    blocked = next(iter(agents.values()))["metrics"]["blocked_share"]["value"]
    rows = [[label, *(cell(agent["metrics"][m], m) for m in HEADLINES)] for label, agent in agents.items()]
    parts = [
        f"{report['env_id']}: {report['episodes']:,} {report['split']} scenes, {blocked:.1%} of steps blocked",
        table(["agent", *HEADLINES.values()], rows),
    ]
    if details:
        others = [m for m in dict.fromkeys(m for a in agents.values() for m in a["metrics"]) if m not in HEADLINES]
        rows = [[m, *(cell(a["metrics"].get(m), m, interval=False) for a in agents.values())] for m in others]
        rows += [[name, *(f"{a[name]:,.0f}" for a in agents.values())] for name in ("parameters", "predict_us")]
        parts.append(table(["shares in %", *agents], rows))
        if subsets := next(iter(agents.values()))["subsets"]:
            rows = [
                [label, *(cell(a["subsets"].get(s, {}).get("rate_mbps"), "rate_mbps") for s in subsets)]
                for label, a in agents.items()
            ]
            parts.append(table(["mean Mbit/s", *(f"{name} ({s['episodes']})" for name, s in subsets.items())], rows))
        first = next(iter(report["agents"]))
        if differences := [d for d in report["differences"] if d["minus"] == first]:
            rows = [[d["agent"], cell(d["rate_mbps"], "rate_mbps"), cell(d["outage"], "outage")] for d in differences]
            parts.append(table([f"paired, minus {first}", "mean Mbit/s", "outage, points"], rows))
    return "\n\n".join(parts + _notes(report))


def format_sweep(report: dict[str, Any]) -> str:
    points, rows = report["points"], []
    for point in points:
        metrics = [agent["metrics"] for agent in point["agents"].values()]
        rates = (cell(m["rate_mbps"], "rate_mbps") for m in metrics)
        rows.append([point["value"], cell(metrics[0]["blocked_share"], "blocked_share", interval=False), *rates])
    marked = {id(agent): label for label, agent in ranked(points[0]).items()}
    header = [report["sweep"], "blocked %", *(marked[id(agent)] for agent in points[0]["agents"].values())]
    title = f"{report['env_id']}: mean Mbit/s on {points[0]['episodes']:,} {points[0]['split']} scenes"
    return "\n\n".join([title, table(header, rows), *_notes(points[0])])
