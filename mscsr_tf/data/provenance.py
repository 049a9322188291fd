"""Describes a run's training data for its model card."""

import csv
from collections import Counter
from pathlib import Path

from mscsr_tf.errors import InputError

SOURCES_FILE = "sources.csv"
_LICENSE_COLUMNS = ("license", "licence")


def describe_data_directory(directory: Path) -> str | None:
    """The licenses that the directory's `sources.csv` states, or None if it has no such file."""
    path = directory / SOURCES_FILE
    if not path.is_file():
        return None
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            # Spreadsheets in many locales write semicolons.
            delimiter = max(",;\t", key=file.readline().count)
            file.seek(0)
            rows = [row for row in csv.DictReader(file, delimiter=delimiter) if any(row.values())]
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path}: expected a CSV file in UTF-8 ({error}).") from error
    if not rows:
        return None
    licenses: Counter[str] = Counter()
    for row in rows:
        cells = {str(column).strip().lower(): value for column, value in row.items()}
        if cells.keys().isdisjoint(_LICENSE_COLUMNS):
            # Some other program's file of that name.
            return None
        stated = next(filter(None, map(cells.get, _LICENSE_COLUMNS)), "")
        licenses[stated.strip() or "no license stated"] += 1
    counts = "; ".join(f"{name} ({count})" for name, count in licenses.most_common())
    return f"{directory.resolve().name}: {len(rows)} images, credited in {SOURCES_FILE}. {counts}."
