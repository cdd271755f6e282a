"""The numbers, graphs and timelines that the dashboards are made of. Tables are in tables.py."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models

Panel = stat.Panel | statetimeline.Panel | table.Panel | timeseries.Panel

# A colour for the lowest values, and then each value from which another colour holds.
Steps = Sequence[tuple[float | None, str]]
PLAIN: Steps = ((None, "text"),)

DATA_SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")


def from_one(colour: str) -> Steps:
    """Colour a count as soon as it is above zero."""
    return ((None, "text"), (1, colour))


def value_names(names: Mapping[str, tuple[str, str | None]]) -> models.ValueMap:
    """Show each value as a text, in a colour."""
    return models.ValueMap({value: models.ValueMappingResult(*shown) for value, shown in names.items()})


def query(expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATA_SOURCE).expr(expression).ref_id("A")


def thresholds(steps: Steps) -> dashboard.ThresholdsConfig:
    config = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    return config.steps([models.Threshold(*step) for step in steps])


def properties(values: Mapping[str, object]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(*one) for one in values.items()]


def number(
    title: str,
    description: str,
    expression: str,
    unit: str = "none",
    *,
    colours: Steps = PLAIN,
    empty: str = "unknown",
) -> stat.Panel:
    """One present value."""
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .span(4)
        .height(3)
        .with_target(query(expression).instant())
        .unit(unit)
        .no_value(empty)
        .thresholds(thresholds(colours))
        .color_mode(styles.BigValueColorMode.VALUE)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def part_of(title: str, description: str, part: str, whole: str, colour: str) -> stat.Panel:
    """Two counts, as in "6 of 7". The value behind that text is the shortfall, which gives it its colour."""
    counts = f'count_values("part", {part}) * on () group_left (whole) count_values("whole", {whole})'
    lacking = f"{counts} * on () group_left () (({whole}) - ({part}))"
    known = f'label_join({lacking}, "text", " of ", "part", "whole")'
    # A panel that shows a name would be blank without one.
    shortfall = f'{known} or on () label_replace(vector(0), "text", "unknown", "", "")'
    return (
        number(title, description, shortfall, colours=from_one(colour))
        .targets([query(shortfall).instant().legend_format("{{text}}")])
        .text_mode(styles.BigValueTextMode.NAME)
    )


def graph(
    title: str,
    description: str,
    unit: str,
    lines: Mapping[str, str],
    *,
    limits: Mapping[str, str] | None = None,
    empty: str = "No readings",
) -> timeseries.Panel:
    """Values over time. `lines` maps each legend to its query, and `limits` are dashed and have no legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .span(8)
        .height(8)
        .unit(unit)
        .no_value(empty)
        .axis_soft_min(0)
        .show_points(styles.VisibilityMode.NEVER)
        .line_width(2)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .legend(legend.placement(styles.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(styles.SortOrder.DESCENDING))
    )
    for position, (name, expression) in enumerate({**lines, **(limits or {})}.items()):
        reference = chr(ord("A") + position)
        panel.with_target(query(expression).range().legend_format(name).ref_id(reference))
        if name not in lines:
            panel.override_by_query(reference, properties(_LIMIT))
    return panel.axis_soft_max(1) if unit == "percentunit" else panel


_LIMIT = {
    "custom.lineStyle": {"fill": "dash", "dash": [6, 8]},
    "custom.lineWidth": 1,
    "custom.hideFrom": {"legend": True, "tooltip": False, "viz": False},
}


def counts(title: str, description: str, lines: Mapping[str, str], *, empty: str) -> timeseries.Panel:
    """Whole numbers over time. Zeros are left out, and the rest are stacked, so that equal ones all show."""
    return (
        graph(title, description, "short", {name: f"({one}) > 0" for name, one in lines.items()}, empty=empty)
        .stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL).group("A"))
        .line_interpolation(styles.LineInterpolation.STEP_AFTER)
        .line_width(1)
        .fill_opacity(50)
        .decimals(0)
    )


def timeline(title: str, description: str, legend: str, expression: str, names: models.ValueMap) -> Panel:
    """A band of named states for each series."""
    return (
        statetimeline.Panel()
        .title(title)
        .description(description)
        .span(8)
        .height(8)
        .with_target(query(expression).range().legend_format(legend))
        .mappings([names])
        .no_value("No readings")
        # Colouring by thresholds would merge the states into the thresholds' ranges.
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("text"))
        .merge_values(True)
        .legend(common.VizLegendOptions().show_legend(False))
    )
