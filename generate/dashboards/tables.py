"""The dashboards' tables, with their columns' widths, colours and links."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import common, table
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from generate.dashboards.frame import JOB_UID, NODE_UID
from generate.dashboards.panels import PLAIN, Steps, properties, query, thresholds

ROWS = 8  # a table shows this many without scrolling
HEIGHT = 10  # which takes this many cells of the grid

_SAME_VIEW = "${datasource:queryparam}&${__url_time_range}"
_NODE_URL = f"/d/{NODE_UID}?{_SAME_VIEW}&var-node=${{__data.fields.instance}}"
_JOB_URL = f"/d/{JOB_UID}?{_SAME_VIEW}&var-job=${{__data.fields.job_id}}"
_POD = "var-namespace=${__data.fields.namespace}&var-pod=${__data.fields.pod}"
_POD_URL = f"/d/{JOB_UID}?{_SAME_VIEW}&var-job=&{_POD}"

# The pixels of each column whose longest text is known, by heading. Names share what is left.
_WIDTHS = {
    "Age": 100,
    "Busy": 100,
    "Count": 90,
    "Drill": 70,
    "Errors": 110,
    "GPU": 120,
    "GPU-hours": 130,
    "GPUs": 100,
    "Grade": 105,
    "Index": 80,
    "Last seen": 170,
    "Margin": 110,
    "Of median": 135,
    "Partition": 100,
    "Result": 100,
    "Sensor": 90,
    "Serial": 170,
    "Verdict": 115,
    "Why": 230,
    "Withdrawn": 110,
}


def listing(
    title: str,
    description: str,
    expression: str,
    columns: Mapping[str, str],
    *,
    empty: str,
    unit: str = "none",
    names: Mapping[str, models.ValueMap | models.RangeMap] | None = None,
    colours: Steps | None = None,
    order: Sequence[str] = (),
) -> table.Panel:
    """A table of the present. `columns` maps each label, and `Value` if it is wanted, to its heading.

    `order` lists the headings to sort by, with a leading minus for the greatest first. `colours` are Value's.
    """
    labels = ", ".join(column for column in columns if column != "Value")
    arrangement = {
        "excludeByName": {"Time": True, "Value": "Value" not in columns},
        "indexByName": {column: position for position, column in enumerate(columns)},
        "renameByName": columns,
    }
    sorting = [
        common.TableSortByFieldState().display_name(heading.lstrip("-")).desc(heading.startswith("-"))
        for heading in order or list(columns.values())[:1]
    ]
    panel = (
        table.Panel()
        .title(title)
        .description(description)
        .span(12)
        .height(HEIGHT)
        .with_target(query(f"max by ({labels}) ({expression})").instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig("organize", options=arrangement))
        .sort_by([*sorting])
        .filterable(True)
        .min_width(110)
        .no_value(empty)
        .thresholds(thresholds(PLAIN))
    )
    # One column must be free to take what is left.
    fixed = [heading for heading in columns.values() if heading in _WIDTHS]
    fixed = fixed[1:] if len(fixed) == len(columns) else fixed
    for column, heading in columns.items():
        # A label is text: with a numeric unit, Grafana would round a serial number or a job's id.
        style: dict[str, object] = {"unit": unit if column == "Value" else "string", "noValue": "-"}
        if heading in fixed:
            style["custom.width"] = _WIDTHS[heading]
        if names and column in names:
            style |= {"mappings": [names[column]], "custom.cellOptions": {"type": "color-text"}}
            style["custom.align"] = "left"
        if colours and column == "Value":
            style |= {"thresholds": thresholds(colours).build(), "custom.cellOptions": {"type": "color-text"}}
        panel.override_by_name(heading, properties(style | _link(column, columns)))
    return panel


def _link(column: str, columns: Mapping[str, str]) -> dict[str, object]:
    links = {
        "instance": ("Open this node", _NODE_URL),
        "job_id": ("Open this job", _JOB_URL),
        "pod": ("Open this job", _POD_URL),
    }
    if "instance" in columns:
        links["gpu"] = ("Open this GPU", _NODE_URL + "&var-gpu=${__data.fields.gpu}")
    return {"links": [dict(zip(("title", "url"), links[column], strict=True))]} if column in links else {}
