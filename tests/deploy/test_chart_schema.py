import runpy

from rigs.tools import REPOSITORY


def test_the_charts_schema_is_made_from_todays_settings():
    generator = runpy.run_path(str(REPOSITORY / "deploy/helm/generate_schema.py"))
    assert generator["SCHEMA_FILE"].read_text() == generator["render"](), "run `make docs`"
