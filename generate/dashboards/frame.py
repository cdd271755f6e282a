"""What the dashboards have around their panels: rows, variables, and links to each other."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as models

from generate.dashboards.panels import DATA_SOURCE, Panel

FLEET_UID = "hip-exporter-fleet"
NODE_UID = "hip-exporter-node"
JOB_UID = "hip-exporter-job"
WEEK_UID = "hip-exporter-week"
_TITLES = {FLEET_UID: "GPU fleet", NODE_UID: "GPU node", JOB_UID: "GPU job", WEEK_UID: "GPU week"}

Rows = Mapping[str, Sequence[Panel]]


def label_variable(name: str, label: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(DATA_SOURCE)
        .query(query)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def any_of(variable: dashboard.QueryVariable, *, pattern: bool = True) -> dashboard.QueryVariable:
    """Several values, and all at first. With `pattern`, "All" matches anything, in place of a long list."""
    variable.multi(True).include_all(True).current(models.VariableOption(text="All", value="$__all"))
    return variable.all_value(".*") if pattern else variable


def frame(uid: str, open_rows: Rows, closed_rows: Rows) -> dashboard.Dashboard:
    """A dashboard of titled rows. A closed row takes no room and runs no query until it is opened."""
    board = (
        dashboard.Dashboard(_TITLES[uid])
        .uid(uid)
        .tags(["hip-exporter", "gpu"])
        .time("now-3h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for other, title in _TITLES.items():
        if other != uid:
            link = dashboard.DashboardLink(title).type(models.DashboardLinkType.LINK).icon("dashboard")
            board.link(link.url(f"/d/{other}?${{datasource:queryparam}}").keep_time(True))
    for heading, panels in open_rows.items():
        board.with_row(dashboard.Row(heading))
        for panel in panels:
            board.with_panel(panel.datasource(DATA_SOURCE))
    for heading, panels in closed_rows.items():
        row = dashboard.Row(heading)
        for panel in panels:
            row.with_panel(panel.datasource(DATA_SOURCE))
        board.with_row(row)
    return board
