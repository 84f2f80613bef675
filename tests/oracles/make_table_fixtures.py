"""Writes the same chats as JSON Lines, as Parquet, and as the CSV that pandas makes of the Parquet."""

import json
from pathlib import Path
from typing import Any

import pandas
import pyarrow
import pyarrow.parquet

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "tables"
TOOL_CALL = {
    "type": "function",
    "function": {"name": "look", "arguments": {"at": "sky"}},
}
RECORDS: list[dict[str, Any]] = [
    {
        "messages": [
            {"role": "user", "content": "Two\nlines, café"},
            {"role": "assistant", "content": "It's a \\ sign."},
        ],
        "tools": [],
    },
    {
        "messages": [
            {"role": "user", "content": 'Is it "wet"?'},
            {
                "role": "assistant",
                "content": None,
                "reasoning_content": "I can't tell.",
                "tool_calls": [TOOL_CALL],
            },
            {"role": "tool", "content": "rain"},
        ],
        "tools": [{"name": "look"}],
    },
]


def write_fixtures() -> None:
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    lines = [json.dumps(record) + "\n" for record in RECORDS]
    (OUTPUT_DIRECTORY / "chats.jsonl").write_text("".join(lines))
    parquet_path = OUTPUT_DIRECTORY / "chats.parquet"
    table = pyarrow.Table.from_pylist(RECORDS)
    pyarrow.parquet.write_table(
        table, parquet_path, store_schema=False, write_statistics=False
    )
    pandas.read_parquet(parquet_path).to_csv(OUTPUT_DIRECTORY / "chats.csv")


if __name__ == "__main__":
    write_fixtures()
