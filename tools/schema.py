"""Write the JSON schema of the report from the records that it is made of: ./dev python -m tools.schema"""

import json
from pathlib import Path

from pydantic import TypeAdapter

from envcheck.records.findings import Report
from envcheck.report.as_json import SCHEMA

SCHEMA_FILE = Path(__file__).parents[1] / "docs/report.schema.json"


def schema_text() -> str:
    schema = TypeAdapter(Report).json_schema()
    del schema["properties"]["passed"]  # only the text's last line has it
    schema["properties"]["schema"] = {"const": SCHEMA}
    for record in (schema, *schema["$defs"].values()):
        for described in (record, *record["properties"].values()):
            for key in ("title", "description", "default"):
                described.pop(key, None)
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "envcheck report"}
    return json.dumps({**heading, **schema, "required": ["schema", "findings", "unchecked"]}, indent=1) + "\n"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(schema_text())
