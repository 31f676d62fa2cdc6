"""Reading a data file."""

import re
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from livefit_worker.settings.base import Settings


class FileSettings(Settings):
    """Which file to read, and what it leaves in doubt."""

    file: Path
    """CSV, JSON, Parquet, xlsx or a recording; - is standard input"""
    encoding: str = "utf-8"
    """of text without a byte order mark, such as windows-1252"""
    decimal: Literal["point", "comma"] | None = None
    """point or comma, where a file's numbers leave it in doubt"""
    date_order: Literal["day-first", "month-first"] | None = None
    """day-first or month-first, where a file's dates leave it in doubt"""
    sheet: str | None = None
    """the sheet of a workbook, where more than one has the fields"""
    table: str | None = None
    """which table to read, where a file has several with the fields: 1, 2 and so on, or all"""
    keep_totals: bool = False
    """learn the rows that look like a table's totals too"""
    speed: str | None = None
    """go at this pace: rows a second (500), or a multiple of event time (60x, with --time)"""

    @field_validator("table")
    @classmethod
    def _a_table(cls, table: str | None) -> str | None:
        if table is not None and not re.fullmatch(r"[1-9][0-9]{0,5}|all", table):
            raise ValueError("should be a number from 1, or all")
        return table

    @field_validator("speed")
    @classmethod
    def _a_rate(cls, speed: str | None) -> str | None:
        if speed is not None and not re.fullmatch(r"(?=.*[1-9])[0-9]+\.?[0-9]*x?", speed):
            raise ValueError("should be such as 500, or 60x")
        return speed
