from pathlib import Path

from angioray.results.schemas import TABLES


def test_manual_describes_every_column_as_the_files_do():
    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text()
    for field in (field for schema in TABLES.values() for field in schema):
        assert f"| `{field.name}` | {field.metadata[b'description'].decode()} |" in manual
